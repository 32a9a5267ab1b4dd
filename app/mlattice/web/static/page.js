// Ties the form, the history and the two kinds of result together.
import { currentState, remember } from "./address.js";
import { forgetCopy } from "./copying.js";
import { byId } from "./dom.js";
import { clearErrors, fillForm, formHolds, readForm, showError } from "./form.js";
import { showResult } from "./result.js";
import { Task } from "./service.js";
import { isTable, showTable } from "./table.js";

const status = byId("status");
const predicting = new Task((failure) => {
  status.textContent = "";
  showError(failure);
});
let shown; // the state that the page below the form belongs to

const isEmpty = ({ fields, file }) => !fields.formula && !file;

function announce(text) {
  status.textContent = "";
  byId("announcement").textContent = text;
  markEdits();
}

function show(state) {
  fillForm(state);
  shown = { ...state, ...readForm() };
  predicting.cancel();
  clearErrors();
  byId("result").hidden = byId("table").hidden = true;
  announce("");
  const name = shown.file?.name ?? (isTable(shown) ? "A list" : shown.fields.formula);
  document.title = name ? `${name} – mlattice` : "mlattice: a unit cell from a formula";
  if (isEmpty(shown)) return;
  status.textContent = "Predicting…";
  predicting.run((signal) => (isTable(shown) ? showTable : showResult)(shown, { signal, open, announce }));
}

// The same question again, as after a timeout, adds no step to go back through.
function open(state) {
  remember(state, { replace: state.file === shown.file && isSame(state.fields, shown.fields) });
  show(state);
}

const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);

// A result that no longer answers the form cannot be copied or saved.
function markEdits() {
  const isStale = !formHolds(shown) && !(byId("result").hidden && byId("table").hidden);
  byId("stale").hidden = !isStale;
  byId("answers").disabled = isStale;
  if (isStale) forgetCopy();
}

byId("form").addEventListener("input", markEdits);
byId("form").addEventListener("submit", (event) => {
  event.preventDefault();
  const state = readForm();
  if (isEmpty(state)) showError({ field: "formula", message: "Enter a formula, such as NaCl." });
  else open(state);
});
addEventListener("popstate", () => show(currentState()));
show(currentState());
