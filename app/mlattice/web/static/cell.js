// The chosen cell: its heading, parameters and drawing.
import { byId, row } from "./dom.js";
import { drawCell } from "./drawing.js";
import { count, formula, group, MEASURES, percent } from "./notation.js";

// Shows the candidate of this rank, and returns it. Only the reply's own cell has intervals.
export function showCell(reply, rank) {
  const cell = { ...reply, ...reply.candidates[rank - 1] };
  const hasIntervals = MEASURES.every(({ name }) => cell[name] === reply[name]);
  const symmetry = cell.space_group_symbol ? [", ", ...group(cell)] : [];
  byId("title").replaceChildren(
    ...formula(cell.cell_formula), `: ${cell.crystal_system}`, ...symmetry, `, z = ${count(cell.z)}`,
  );
  byId("chance").textContent = reply.candidates.length
    ? `Candidate ${rank} of ${reply.candidates.length}, with a chance of ${percent(cell.probability)}.`
    : "";
  const table = byId("parameters");
  table.classList.toggle("no-intervals", !hasIntervals);
  table.tBodies[0].replaceChildren(
    ...MEASURES.map(({ name, label, unit, digits }) => {
      const [low, high] = reply.intervals[name];
      const interval = low < high ? `${low.toFixed(digits)} – ${high.toFixed(digits)}` : "fixed";
      return row(table, label, cell[name].toFixed(digits) + unit, interval);
    }),
    row(table, "Density", `${densityOf(cell, reply).toFixed(3)} g/cm³`, ""),
  );
  byId("intervals-note").textContent = hasIntervals
    ? "The intervals hold if the symmetry and z are right."
    : "For intervals, enter this space group and z above.";
  drawCell(byId("drawing"), cell);
  return cell;
}

const densityOf = (cell, reply) => reply.density * (cell.z / reply.z) * (reply.volume / cell.volume);
