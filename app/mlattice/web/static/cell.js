// The chosen cell: its heading, parameters and drawing.
import { byId, row } from "./dom.js";
import { drawCell } from "./drawing.js";
import { count, formula, group, KINDS, MEASURES, percent, withPredictedGroup } from "./notation.js";

// Shows the candidate of this rank, and returns it. Only the first has intervals.
export function showCell(reply, rank) {
  const cell = { ...withPredictedGroup(reply), ...reply.candidates[rank - 1] };
  const hasIntervals = rank === 1;
  const symmetry = cell.space_group_symbol ? [", ", ...group(cell)] : [];
  byId("title").replaceChildren(
    ...formula(cell.cell_formula), `: ${cell.crystal_system}`, ...symmetry, `, z = ${count(cell.z)}`,
  );
  byId("chance").textContent = [
    KINDS[reply.target],
    reply.candidates.length && `Candidate ${rank} of ${reply.candidates.length}, with a chance of ${percent(cell.probability)}.`,
    !cell.ordered && "Some sites are shared or partly empty.",
  ].filter(Boolean).join(" ");
  byId("known").textContent = reply.known
    ? "A known compound: the model was fitted on a cell of it, so this may be recall rather than prediction."
    : "New to the model: it was fitted on no cell of this composition.";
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
