// The result for a pasted list or a spreadsheet. The service reads the table, and writes the download.
import { linkTo } from "./address.js";
import { byId, download, element, row } from "./dom.js";
import { setDefaultTarget } from "./form.js";
import { count, formula, group, KINDS, measuresOf, percent, withPredictedGroup } from "./notation.js";
import { ask, Task } from "./service.js";
import { forPeople } from "./wording.js";

const ROWS_AT_ONCE = 200;
const PATIENCE_SECONDS = 180;
const table = byId("rows"), status = byId("download-status");
const downloading = new Task(({ message }) => (status.textContent = message));

export const isTable = ({ fields, file }) => Boolean(file) || /\n/.test(fields.formula ?? "");

const isMixed = (rows) => new Set(rows.map(({ result }) => result.target).filter(Boolean)).size > 1;

function screen({ fields: { formula: list, ...defaults }, file }, format, signal) {
  const query = new URLSearchParams({ ...defaults, format, name: file?.name ?? "The list" });
  const as = format === "json" ? "json" : "blob";
  return ask(`screen?${query}`, new Blob([file?.bytes ?? list]), { signal, as, seconds: PATIENCE_SECONDS });
}

export async function showTable(state, { signal, open, announce }) {
  downloading.cancel();
  const { read, rows } = await screen(state, "json", signal);
  const refused = rows.filter(({ result }) => result.error).length;
  const summary = `${count(rows.length)} ${rows.length === 1 ? "row" : "rows"}: `
    + `${count(rows.length - refused)} predicted, ${count(refused)} refused`;
  byId("table-title").textContent = summary;
  const answered = rows.find(({ result }) => !result.error);
  if (answered && !answered.request.target) setDefaultTarget(answered.result.target);
  const kind = isMixed(rows) ? "Each row names its kind of cell." : KINDS[answered?.result.target];
  byId("table-read").textContent = [
    answered && `${kind} The model was fitted on the compounds marked “known”.`,
    state.file && read.replaceAll(/(crystal|space)_/g, "$1 "),
  ].filter(Boolean).join(" ");
  status.textContent = "";
  table.tBodies[0].replaceChildren();
  showMore(rows, open);
  byId("more-rows").onclick = () => showMore(rows, open);
  for (const format of ["xlsx", "csv"]) byId(`download-${format}`).onclick = () => save(state, format);
  byId("table").hidden = false;
  announce(`${summary}.`);
}

function showMore(rows, open) {
  const body = table.tBodies[0], namesKind = isMixed(rows);
  body.append(...rows.slice(body.rows.length, body.rows.length + ROWS_AT_ONCE).map((one) => rowOf(one, namesKind, open)));
  const left = rows.length - body.rows.length;
  Object.assign(byId("more-rows"), { hidden: !left, textContent: `Show more of the other ${count(left)}` });
}

function rowOf({ request, result }, namesKind, open) {
  if (result.error) {
    const tr = row(table, request.formula.slice(0, 100) || "(empty)");
    tr.append(element("td", { className: "error", colSpan: table.tHead.rows[0].cells.length - 1 }, forPeople(result.error)));
    return tr;
  }
  const link = element("a", { href: linkTo({ fields: request }) }, ...formula(request.formula));
  link.onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    open({ fields: request });
  };
  const warning = result.warnings ? [element("small", {}, forPeople(result.warnings))] : [];
  const tags = [namesKind && result.target, result.known && "known"].filter(Boolean)
    .map((text) => element("span", { className: "tag" }, text));
  const symmetry = group(withPredictedGroup(result));
  return row(table, [link, ...tags, ...warning], symmetry, percent(result.probability), count(result.z), ...measuresOf(result));
}

function save(state, format) {
  status.textContent = "Writing the table…";
  downloading.run(async (signal) => {
    const stem = state.file ? `${state.file.name.replace(/\.[^.]*$/, "")}-` : "";
    download(`${stem}cells.${format}`, await screen(state, format, signal));
    status.textContent = "";
  });
}
