// Draws a unit cell to scale, in parallel projection, with a scale bar.

const TURN = 0.45, TILT = 0.35; // the direction of view, in radians
const WIDTH = 360, HEIGHT = 300, MARGIN = 42;

// The edge vectors in Å, with a along x and b in the xy plane.
export function edgeVectors({ a, b, c, alpha, beta, gamma }) {
  const [cosA, cosB, cosG] = [alpha, beta, gamma].map((angle) => Math.cos((angle * Math.PI) / 180));
  const sinG = Math.sqrt(1 - cosG ** 2);
  const y = (cosA - cosB * cosG) / sinG;
  return [[a, 0, 0], [b * cosG, b * sinG, 0], [c * cosB, c * y, c * Math.sqrt(1 - cosB ** 2 - y ** 2)]];
}

// Right, down and away from the viewer.
function project([x, y, z]) {
  const away = y * Math.cos(TURN) - x * Math.sin(TURN);
  return [
    x * Math.cos(TURN) + y * Math.sin(TURN),
    -z * Math.cos(TILT) - away * Math.sin(TILT),
    away * Math.cos(TILT) - z * Math.sin(TILT),
  ];
}

export function drawCell(svg, cell) {
  const add = (tag, attributes, text = "") => {
    const node = svg.appendChild(document.createElementNS(svg.namespaceURI, tag));
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    node.textContent = text;
  };
  const line = ([x1, y1], [x2, y2], kind = "") => add("line", { x1, y1, x2, y2, class: kind });

  // Bit k of a corner's number says whether edge k is added.
  const edges = edgeVectors(cell).map(project);
  const corners = [...Array(8).keys()].map((bits) =>
    [0, 1, 2].map((k) => edges.reduce((sum, edge, axis) => sum + ((bits >> axis) & 1) * edge[k], 0)));
  const span = (k) => edges.reduce((sum, edge) => sum + Math.abs(edge[k]), 0);
  const scale = Math.min((WIDTH - 2 * MARGIN) / span(0), (HEIGHT - 2 * MARGIN) / span(1));
  const middle = [WIDTH / 2, HEIGHT / 2 - 10];
  const points = corners.map((corner) => middle.map((m, k) => m + scale * (corner[k] - corners[7][k] / 2)));
  const farthest = corners.reduce((best, corner, i) => (corner[2] > corners[best][2] ? i : best), 0);

  svg.replaceChildren();
  svg.setAttribute("aria-label", `The ${cell.crystal_system} cell, to scale`);
  for (let from = 0; from < 8; from++) {
    for (const bit of [1, 2, 4].filter((step) => !(from & step))) {
      const isBehind = from === farthest || from + bit === farthest;
      line(points[from], points[from + bit], from === 0 ? "axis" : isBehind ? "behind" : "");
    }
  }
  ["a", "b", "c"].forEach((name, axis) => {
    const [x, y] = edges[axis], length = Math.hypot(x, y), end = points[1 << axis];
    const [dx, dy] = [x / length, y / length];
    add("text", { x: end[0] + 12 * dx + 8 * dy, y: end[1] + 12 * dy + 8 * dx }, name);
  });
  const bar = [50, 20, 10, 5, 2].find((angstroms) => angstroms * scale <= 100) ?? 1;
  line([16, HEIGHT - 8], [16 + bar * scale, HEIGHT - 8]);
  add("text", { x: 16 + (bar * scale) / 2, y: HEIGHT - 19 }, `${bar} Å`);
}
