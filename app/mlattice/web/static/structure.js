// The atoms of the chosen cell, where the model knows a structure for it.
import { mainElement } from "./atoms.js";
import { byId, download, element } from "./dom.js";
import { formula, measuresOf, percent } from "./notation.js";
import { ask, Task } from "./service.js";

const COUNTS = [5, 50]; // the first few structures mostly hold the chosen cell's, at a tenth of the work
const note = byId("structure-note");
const showing = new Task(({ message }) => (note.textContent = `The atoms could not be fetched. ${message}`));
const fetched = new WeakMap(); // for a state's fields: the structures of each count, which serve all its candidates
const canDraw = Boolean(document.createElement("canvas").getContext("webgl2"));

// How far a structure's cell is from `cell`. Up to 1 they are the same: within 5% and 5°.
function gap(structure, cell) {
  if (structure.space_group !== cell.space_group || structure.z !== cell.z) return Infinity;
  return Math.max(
    ...["a", "b", "c"].map((edge) => Math.abs(structure[edge] / cell[edge] - 1) / 0.05),
    ...["alpha", "beta", "gamma"].map((angle) => Math.abs(structure[angle] - cell[angle]) / 5),
  );
}

// A structure belongs to the candidate that it is closest to.
function structureIn(cell, candidates, structures) {
  return structures
    .filter((one) => gap(one, cell) <= Math.min(1, ...candidates.map((other) => gap(one, other))))
    .sort((one, other) => gap(one, cell) - gap(other, cell))[0];
}

async function findStructure(fields, cell, candidates, signal) {
  if (!fetched.has(fields)) fetched.set(fields, {});
  const byCount = fetched.get(fields);
  for (const count of COUNTS) {
    byCount[count] ??= (await ask("structures", { ...fields, count }, { signal })).structures;
    const structure = structureIn(cell, candidates, byCount[count]);
    if (structure) return structure;
  }
}

export function showStructure(fields, cell, candidates) {
  byId("figure").classList.remove("with-atoms");
  byId("download-cif").hidden = true;
  note.textContent = "Looking for its atoms…";
  showing.run(async (signal) => {
    const structure = await findStructure(fields, cell, candidates, signal);
    if (!structure) {
      note.textContent = "The model knows no structure for this cell, so it has no atoms and no CIF.";
      return;
    }
    const name = `${structure.cell_formula}-${structure.space_group}.cif`;
    byId("download-cif").onclick = () => download(name, new Blob([structure.cif], { type: "chemical/x-cif" }));
    byId("download-cif").hidden = false;
    const viewer = canDraw && (await import("./viewer.js").catch(() => null));
    signal.throwIfAborted();
    if (viewer) draw(structure, viewer);
    note.textContent = [
      viewer ? "Drag to turn." : "This browser could not start the 3D viewer, but the CIF has the atoms.",
      `The structure is unrelaxed, with a chance of ${percent(structure.probability)}.`,
      gap(structure, cell) > 0 && `Its own edges are ${measuresOf(structure).slice(0, 3).join(", ")} Å.`,
    ].filter(Boolean).join(" ");
  });
}

function draw(structure, { colourOf, drawStructure }) {
  byId("figure").classList.add("with-atoms");
  drawStructure(structure);
  const kinds = new Map(structure.sites.map((site) => [contentsOf(site), mainElement(site)]));
  byId("legend").replaceChildren(...[...kinds].map(([contents, symbol]) => {
    const dot = element("span", { className: "dot" });
    dot.style.background = colourOf(symbol);
    return element("li", {}, dot, ...formula(contents));
  }));
}

function contentsOf({ species }) {
  return Object.entries(species).map(([symbol, share]) => symbol + (share < 1 ? Number(share.toPrecision(3)) : "")).join("");
}
