// Builds elements. Strings become text nodes, so users' text is never markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// A table row. A phone shows no header, so each cell carries its column's name.
export function row(table, head, ...contents) {
  const cells = contents.map((content, place) => {
    const cell = element("td", {}, ...[content].flat());
    cell.dataset.label = table.tHead.rows[0].cells[place + 1].textContent;
    return cell;
  });
  return element("tr", {}, element("th", { scope: "row" }, ...[head].flat()), ...cells);
}

export function download(name, blob) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
