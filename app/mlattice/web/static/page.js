// The form and its result. Text reaches the page only through textContent and value, never as markup.
import { drawCell } from "./drawing.js";

const FIELDS = ["formula", "crystal_system", "space_group", "z"];
const MEASURES = [
  ["a", "a", " Å", 3], ["b", "b", " Å", 3], ["c", "c", " Å", 3],
  ["alpha", "α", "°", 2], ["beta", "β", "°", 2], ["gamma", "γ", "°", 2],
  ["volume", "Volume", " Å³", 1],
];
const byId = (id) => document.getElementById(id);
let shown = null; // the request whose result is on the page
let latest = 0; // a slow reply must not replace a newer one

function element(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

function row(head, ...cells) {
  const tr = element("tr", "");
  tr.append(Object.assign(element("th", head), { scope: "row" }), ...cells.map((text) => element("td", text)));
  return tr;
}

function setError(field, message) {
  byId(`${field}-error`).textContent = message;
  byId(field).setAttribute("aria-invalid", Boolean(message));
}

// Returns { text } or { field, message }.
async function post(path, request) {
  const headers = { "Content-Type": "application/json" };
  if (byId("key").value) headers["X-API-Key"] = byId("key").value.trim();
  try {
    const response = await fetch(path, { method: "POST", headers, body: JSON.stringify(request) });
    if (response.ok) return { text: await response.text() };
    if (response.status === 401) {
      byId("key-field").hidden = false;
      return { field: "key", message: byId("key").value ? "This key is not right." : "Enter the service’s API key." };
    }
    const { detail } = await response.json();
    if (!Array.isArray(detail)) return { field: "formula", message: detail };
    return { field: detail[0].loc.find((name) => FIELDS.includes(name)) ?? "formula", message: detail[0].msg };
  } catch {
    return { field: "formula", message: "The service did not answer. Is it still running?" };
  }
}

function show(cell) {
  const group = cell.space_group ? `, space group ${cell.space_group}` : "";
  byId("title").textContent = `${cell.cell_formula}: ${cell.crystal_system}${group}, z = ${cell.z}`;
  const inferred = cell.inferred.join(" and ").replace("_", " ");
  byId("inferred").textContent = inferred
    ? `Inferred: ${inferred}, with probability ${cell.probability.toFixed(2)}. The intervals hold if that is right.`
    : "Nothing was inferred.";
  byId("warnings").replaceChildren(...cell.warnings.map((warning) => element("li", warning)));
  drawCell(byId("drawing"), cell);
  byId("parameters").tBodies[0].replaceChildren(
    ...MEASURES.map(([name, label, unit, digits]) => {
      const [low, high] = cell.intervals[name];
      const interval = low < high ? `${low.toFixed(digits)} – ${high.toFixed(digits)}` : "fixed";
      return row(label, cell[name].toFixed(digits) + unit, interval);
    }),
    row("Density", `${cell.density.toFixed(3)} g/cm³`, ""),
  );
  byId("candidates").tBodies[0].replaceChildren(...cell.candidates.map((found) => {
    const values = MEASURES.map(([name, , , digits]) => found[name].toFixed(digits));
    const tr = row(`${found.space_group_symbol} (${found.space_group})`, found.probability.toFixed(3), found.z, ...values);
    tr.cells[1].append(Object.assign(element("meter", ""), { value: found.probability, ariaHidden: "true" }));
    return tr;
  }));
}

function clear() {
  latest++;
  for (const field of [...FIELDS, "key"]) setError(field, "");
  byId("result").hidden = byId("copied").hidden = true;
  byId("copy-status").textContent = byId("status").textContent = "";
}

async function predict(fromAddress) {
  clear();
  const ticket = latest;
  const given = FIELDS.map((name) => [name, byId(name).value.trim()]).filter(([, value]) => value);
  const request = { formula: "", ...Object.fromEntries(given), top_k: 5 };
  byId("status").textContent = "Predicting…";
  const reply = await post("predict", request);
  if (ticket !== latest) return;
  byId("status").textContent = "";
  if (reply.field) {
    setError(reply.field, reply.message);
    byId(reply.field).focus();
    return;
  }
  shown = request;
  show(JSON.parse(reply.text));
  byId("result").hidden = false;
  const link = new URL(`?${new URLSearchParams(given)}`, location.href).href;
  byId("link").href = link;
  if (link !== location.href) history[fromAddress ? "replaceState" : "pushState"](null, "", link);
}

// The clipboard needs HTTPS or localhost, so the text is also shown, selected.
async function copy(text) {
  Object.assign(byId("copied"), { hidden: false, value: text });
  try {
    await navigator.clipboard.writeText(text);
    byId("copy-status").textContent = "Copied.";
  } catch {
    byId("copied").select();
    byId("copy-status").textContent = "The text is selected below: copy it with Ctrl+C.";
  }
}

const shellQuoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

function curlCommand() {
  const key = byId("key").value ? ' -H "X-API-Key: $MLATTICE_API_KEY"' : "";
  const url = shellQuoted(new URL("predict", location.href).href);
  return `curl ${url} -H 'Content-Type: application/json'${key} -d ${shellQuoted(JSON.stringify(shown))}`;
}

function openAddress() {
  const parameters = new URLSearchParams(location.search);
  for (const name of FIELDS) byId(name).value = parameters.get(name) ?? "";
  if (parameters.has("formula")) predict(true);
  else clear();
}

byId("form").addEventListener("submit", (event) => {
  event.preventDefault();
  predict(false);
});
byId("copy-link").addEventListener("click", () => copy(byId("link").href));
byId("copy-request").addEventListener("click", () => copy(curlCommand()));
byId("copy-export").addEventListener("click", async () => {
  const reply = await post(`export/${byId("code").value}`, shown);
  if (reply.field) {
    byId("copied").hidden = true;
    byId("copy-status").textContent = reply.message;
  } else copy(reply.text);
});
addEventListener("popstate", openAddress);
openAddress();
