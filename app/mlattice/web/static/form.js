// The form: what it holds, and the errors beside its fields.
import { byId, element } from "./dom.js";

const FIELDS = ["formula", "crystal_system", "space_group", "z", "target"];
const form = byId("form");
let file; // the table that stands in for the formula

export function readForm() {
  const given = FIELDS.map((name) => [name, textOf(byId(name))])
    .filter(([name, value]) => value !== defaultOf(byId(name)));
  return { fields: Object.fromEntries(given), file };
}

// A pasted table keeps its outer tabs, which stand for empty cells.
const textOf = ({ value }) => (value.trim().includes("\n") ? value : value.trim());

const defaultOf = (control) => control.querySelector("[selected]")?.value ?? "";

// A lab's model may know only one kind of cell. Its answer to a request that names none says which.
export function setDefaultTarget(target) {
  const control = byId("target"), wasDefault = control.value === defaultOf(control), before = control.value;
  for (const option of control.options) option.defaultSelected = option.value === target;
  control.value = wasDefault ? target : before;
}

export function formHolds(state) {
  const now = readForm();
  return now.file === state.file && FIELDS.every((name) => now.fields[name] === state.fields[name]);
}

export function fillForm(state) {
  for (const name of FIELDS) setValue(byId(name), state.fields[name] || defaultOf(byId(name)));
  setFile(state.file);
  fitFormula();
}

// A link may spell a choice in its own way. One that the list lacks is added, for the service to judge.
function setValue(control, text) {
  const value = control.options ? text.trim().toLowerCase() : text;
  control.querySelector(".from-link")?.remove();
  if (control.options && ![...control.options].some((option) => option.value === value)) {
    control.append(element("option", { className: "from-link" }, value));
  }
  control.value = value;
}

function setFile(chosen) {
  file = chosen;
  byId("formula").placeholder = file ? `From ${file.name}` : "LiFePO4, or paste a list";
}

function fitFormula() {
  byId("formula").rows = Math.min(byId("formula").value.split("\n").length, 8);
}

export function clearErrors() {
  for (const message of form.querySelectorAll(".error")) message.textContent = "";
  for (const control of form.querySelectorAll("[aria-invalid]")) control.removeAttribute("aria-invalid");
}

export function showError({ field, message }) {
  if (field === "key") byId("key-field").hidden = false;
  const isField = field === "key" || FIELDS.includes(field);
  byId(isField ? `${field}-error` : "form-error").textContent = message;
  if (isField) {
    byId(field).setAttribute("aria-invalid", "true");
    byId(field).focus();
  }
}

async function takeFile(chosen) {
  const largest = Number(byId("file").dataset.mebibytes);
  clearErrors();
  if (chosen.size > largest * 2 ** 20) {
    showError({ message: `${chosen.name} is larger than ${largest} MiB. Split it, or use the command mlattice screen.` });
    return;
  }
  try {
    fillForm({ fields: { ...readForm().fields, formula: "" }, file: { name: chosen.name, bytes: await chosen.arrayBuffer() } });
  } catch {
    showError({ message: `${chosen.name} is not a file that can be read.` });
    return;
  }
  form.requestSubmit();
}

byId("formula").addEventListener("input", () => {
  setFile(undefined);
  fitFormula();
});
byId("formula").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  form.requestSubmit();
});
byId("open-file").addEventListener("click", () => byId("file").click());
byId("file").addEventListener("change", async ({ target }) => {
  if (target.files.length) await takeFile(target.files[0]);
  target.value = ""; // so that the same file, saved again, can be chosen again
});
addEventListener("dragover", (event) => {
  if (event.dataTransfer.types.includes("Files")) event.preventDefault();
});
addEventListener("drop", (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  takeFile(event.dataTransfer.files[0]);
});
