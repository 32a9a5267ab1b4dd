// Copies the link, the request or a search code's input. "Copied." lasts only while it is true.
import { byId } from "./dom.js";
import { ask, Task } from "./service.js";

const status = byId("copy-status"), box = byId("copied");
const copying = new Task(({ message }) => (status.textContent = message));

export function forgetCopy() {
  copying.cancel();
  status.textContent = "";
  box.hidden = true;
}

export function offerCopies({ request, candidate, link }) {
  forgetCopy();
  byId("copy-link").onclick = () => copy(() => link);
  byId("copy-request").onclick = () => copy(() => curlCommand(request));
  const query = candidate ? `?candidate=${candidate}` : "";
  byId("copy-export").onclick = () => copy((signal) =>
    ask(`export/${byId("code").value}${query}`, request, { signal, as: "text" }));
}

// The clipboard needs HTTPS or localhost, so the text is also shown, selected.
function copy(textOf) {
  forgetCopy();
  copying.run(async (signal) => {
    const text = await textOf(signal);
    Object.assign(box, { hidden: false, value: text });
    const isCopied = await navigator.clipboard?.writeText(text).then(() => true, () => false);
    signal.throwIfAborted();
    if (!isCopied) box.select();
    status.textContent = isCopied ? "Copied." : "The text is selected below: copy it from there.";
  });
}

const shellQuoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

function curlCommand(request) {
  const key = byId("key").value ? ' -H "X-API-Key: $MLATTICE_API_KEY"' : "";
  const url = shellQuoted(new URL("predict", location.href).href);
  return `curl ${url} -H 'Content-Type: application/json'${key} -d ${shellQuoted(JSON.stringify(request))}`;
}

byId("code").addEventListener("change", forgetCopy);
