// A structure that can be turned, drawn by 3Dmol.js. This module is loaded when first needed.
import { createViewer, elementColors } from "./3dmol/3Dmol.es6-min.js";
import { atomsOf, toCartesian } from "./atoms.js";
import { byId } from "./dom.js";

const TURNS = { ArrowLeft: [-15, "vy"], ArrowRight: [15, "vy"], ArrowUp: [-15, "vx"], ArrowDown: [15, "vx"] };
const ZOOMS = { "+": 1.2, "-": 1 / 1.2 };
const INK = "#7d8c92"; // legible on light and dark paper
const LOOK = {
  backgroundAlpha: 0, orthographic: true, disableFog: true, minimumZoomToDistance: 1, style: "outline", width: 0.02,
};
const box = byId("viewer");
let viewer;

export const colourOf = (symbol) => `#${(elementColors.Jmol[symbol] ?? 0xffffc0).toString(16).padStart(6, "0")}`;

export function drawStructure(structure) {
  viewer ??= createViewer(box, LOOK);
  viewer.clear();
  const model = viewer.addModel();
  model.addAtoms(atomsOf(structure));
  const colorfunc = ({ elem }) => colourOf(elem);
  model.setStyle({}, { sphere: { scale: 0.25, colorfunc }, stick: { radius: 0.08, colorfunc } });
  const corners = drawEdges(toCartesian(structure));
  viewer.resize();
  viewer.setView([0, 0, 0, 0, 0, 0, 0, 1]);
  viewer.rotate(-70, "x").rotate(-25, "z"); // as the plain drawing: a to the right and c upwards
  viewer.addModel().addAtoms(corners); // unstyled, so that the view holds the whole cell
  viewer.zoomTo().zoom(1.1).render();
}

// Bit k of a corner's number says whether edge k is added.
function drawEdges(cartesian) {
  const corners = [...Array(8).keys()].map((bits) => cartesian([0, 1, 2].map((axis) => (bits >> axis) & 1)));
  corners.forEach((start, from) => {
    for (const bit of [1, 2, 4].filter((step) => !(from & step))) {
      viewer.addCylinder({ start, end: corners[from + bit], radius: 0.025, color: INK });
    }
  });
  ["a", "b", "c"].forEach((name, axis) => {
    const position = cartesian([0, 1, 2].map((k) => (k === axis ? 0.5 : -0.1)));
    viewer.addLabel(name, { position, backgroundColor: INK, padding: 2, fontSize: 13, alignment: "center" });
  });
  return corners;
}

box.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key in TURNS) viewer.rotate(...TURNS[event.key]);
  else if (event.key in ZOOMS) viewer.zoom(ZOOMS[event.key]);
  else return;
  event.preventDefault();
});
