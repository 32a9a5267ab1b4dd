// Formulas, space-group symbols and numbers, as a crystallographer prints them.
import { element } from "./dom.js";

export const MEASURES = [
  ...["a", "b", "c"].map((name) => ({ name, label: name, unit: " Å", digits: 3 })),
  ...Object.entries({ alpha: "α", beta: "β", gamma: "γ" })
    .map(([name, label]) => ({ name, label, unit: "°", digits: 2 })),
  { name: "volume", label: "Volume", unit: " Å³", digits: 1 },
];

export const measuresOf = (cell) => MEASURES.map(({ name, digits }) => cell[name].toFixed(digits));

export const KINDS = {
  measured: "Predicted as a lab would measure at room temperature.",
  dft: "Predicted as DFT would compute.",
};

export const count = (value) => value.toLocaleString("en", { maximumFractionDigits: 4 });

export function percent(probability) {
  if (probability < 0.001) return "<0.1%";
  if (probability >= 0.995) return ">99%";
  return `${(100 * probability).toFixed(probability < 0.1 ? 1 : 0)}%`;
}

// The counts after an element or a bracket go down. A hydrate's 5 in ·5H2O stays up.
export function formula(text) {
  return text.split(/(?<=[A-Za-z)\]])(\d+(?:[.,/]\d+)?)/)
    .map((part, place) => (place % 2 ? element("sub", {}, part) : part));
}

// A Hermann–Mauguin symbol. The minus of an overbar stays, unseen, for copying and screen readers.
export function symbol(text) {
  return text.split(/(_\d|-\d|[A-Za-z]+)/).filter(Boolean).map((part) => {
    if (part[0] === "_") return element("sub", {}, part[1]);
    if (part[0] !== "-") return /[A-Za-z]/.test(part) ? element("i", {}, part) : part;
    return element("span", { className: "bar" }, element("span", { className: "unseen" }, "-"), part[1]);
  });
}

export const group = (cell) => [...symbol(cell.space_group_symbol), ` (${cell.space_group})`];

// A reply's `space_group` echoes the request. This names its cell's group as a candidate does.
export const withPredictedGroup = (reply) =>
  ({ ...reply, space_group: reply.predicted_space_group, space_group_symbol: reply.predicted_space_group_symbol });
