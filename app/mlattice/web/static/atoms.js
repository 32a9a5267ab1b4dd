// Every atom and bond to draw in a structure's cell.
import { edgeVectors } from "./drawing.js";

const SAME = 1e-3; // fractions of an edge that differ by less are one place
const BOND_SLACK = 1.2; // a bond is at most this much longer than an atom's shortest
const MOST_BONDED = 1500; // atoms; finding bonds takes their number squared

export function toCartesian(cell) {
  const edges = edgeVectors(cell);
  return (place) => {
    const [x, y, z] = [0, 1, 2].map((k) => edges.reduce((sum, edge, axis) => sum + place[axis] * edge[k], 0));
    return { x, y, z };
  };
}

// The CIF's operations, such as -y+1/2,x-y,z, as functions of a site.
function operationsIn(cif) {
  const coordinate = (text) => (site) => text.match(/[+-]?[^+-]+/g).reduce((sum, term) => {
    const [, sign, top, bottom = 1] = term.match(/([+-]?)(\w+)(?:\/(\d+))?/);
    return sum + ((sign === "-" ? -1 : 1) * (site[top] ?? Number(top))) / bottom;
  }, 0);
  return cif.match(/^[-+xyz\d/]+,[-+xyz\d/]+,[-+xyz\d/]+$/gm).map((line) => line.split(",").map(coordinate));
}

// A site's places in the cell. One on a face is drawn on the opposite face too.
function placesOf(site, operations) {
  const places = [];
  for (const operation of operations) {
    const place = operation.map((coordinate) => coordinate(site)).map((value) => value - Math.floor(value + SAME));
    if (!places.some((other) => other.every((value, k) => Math.abs(value - place[k]) < SAME))) places.push(place);
  }
  return places.flatMap((place) => {
    const [xs, ys, zs] = place.map((value) => (value < SAME ? [value, value + 1] : [value]));
    return xs.flatMap((x) => ys.flatMap((y) => zs.map((z) => [x, y, z])));
  });
}

// The element that fills most of a site, whose colour it is drawn in.
export const mainElement = ({ species }) => Object.keys(species).reduce((a, b) => (species[b] > species[a] ? b : a));

export function atomsOf(structure) {
  const operations = operationsIn(structure.cif), cartesian = toCartesian(structure);
  const atoms = structure.sites.flatMap((site, orbit) => placesOf(site, operations)
    .map((place) => ({ ...cartesian(place), elem: mainElement(site), orbit, bonds: [], bondOrder: [] })));
  if (atoms.length <= MOST_BONDED) addBonds(atoms, structure.sites.length);
  return atoms;
}

// Joins each atom to its first shell. The viewer's covalent radii would join a salt's metals.
function addBonds(atoms, nOrbits) {
  const eachPair = (visit) => atoms.forEach((one, i) => atoms.forEach((other, j) => {
    if (i !== j) visit(one, other, j, Math.hypot(one.x - other.x, one.y - other.y, one.z - other.z));
  }));
  const shortest = Array(nOrbits).fill(Infinity);
  eachPair((one, _other, _j, distance) => (shortest[one.orbit] = Math.min(shortest[one.orbit], distance)));
  eachPair((one, other, j, distance) => {
    const reaches = [shortest[one.orbit], shortest[other.orbit]];
    // Like atoms bond only if both are each other's near neighbours.
    if (distance > BOND_SLACK * (one.elem === other.elem ? Math.min(...reaches) : Math.max(...reaches))) return;
    one.bonds.push(j);
    one.bondOrder.push(1);
  });
}
