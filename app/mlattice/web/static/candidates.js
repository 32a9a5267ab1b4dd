// The table of candidate cells, in which one is chosen.
import { byId, element, row } from "./dom.js";
import { count, group, measuresOf, percent } from "./notation.js";

export const MOST_CANDIDATES = 20;
const AT_FIRST = 5;
const table = byId("candidates");

// `chosen` is a rank, from 1, and so is what `choose` is given.
export function showCandidates(candidates, chosen, choose) {
  const rows = candidates.map((cell, place) => {
    const rank = place + 1;
    const radio = element("input", { type: "radio", name: "candidate", checked: rank === chosen, onchange: () => choose(rank) });
    const chance = [percent(cell.probability), element("meter", { value: cell.probability, ariaHidden: "true" })];
    const tr = row(table, element("label", {}, radio, ...group(cell)), chance, count(cell.z), ...measuresOf(cell));
    tr.hidden = rank > AT_FIRST && chosen <= AT_FIRST;
    tr.onclick = ({ target, detail: clicks }) => {
      if (!target.closest("label")) radio.click();
      if (clicks) bringCellIntoView(); // arrow keys stay in the table
    };
    return tr;
  });
  table.tBodies[0].replaceChildren(...rows);
  byId("candidates-part").hidden = !rows.length;

  const rest = rows.filter((tr) => tr.hidden);
  Object.assign(byId("more-candidates"), {
    hidden: !rest.length,
    textContent: `Show ${rest.length} more`,
    onclick() {
      for (const tr of rest) tr.hidden = false;
      rest[0].querySelector("input").focus();
      this.hidden = true;
    },
  });
}

function bringCellIntoView() {
  if (byId("parameters").getBoundingClientRect().top < 0) byId("title").scrollIntoView({ behavior: "smooth" });
}
