// Keeps the page's state in the browser's history, so that Back, reload and a link all restore it.
// A state is { fields, file, candidate }: the form's text, a table's { name, bytes }, a row's rank.

const LONGEST_LINK = 2000; // proxies refuse much longer ones

// The link to a state. A file or a long list has none, and lives in its history entry alone.
export function linkTo({ fields, file, candidate }) {
  const query = new URLSearchParams({ ...fields, ...(candidate > 1 && { candidate }) }).toString();
  const link = new URL(file || query.length > LONGEST_LINK ? "" : `?${query}`, location.origin + location.pathname);
  return link.href.replace(/\?$/, "");
}

export function currentState() {
  if (history.state) return history.state;
  const { candidate, ...fields } = Object.fromEntries(new URLSearchParams(location.search));
  return { fields, candidate: Number(candidate) };
}

export function remember(state, { replace }) {
  history[replace ? "replaceState" : "pushState"](state, "", linkTo(state));
}
