// The address holds the whole view, as #gallery?model=ours&in=<split>&sample=<id>.
// Other sections carry the filters along, as #scores?model=ours, so that the menu does not clear them.

export const FILTERS = ["model", "split", "group", "outcome", "right", "wrong", "all_wrong", "min_iou", "max_iou", "word", "search", "image", "id", "sort"];
export const GALLERY = "gallery";

export function sectionOf(hash = location.hash) {
  return hash.slice(1).split("?")[0];
}

export function currentView(hash = location.hash) {
  return Object.fromEntries(new URLSearchParams(hash.slice(1 + sectionOf(hash).length)));
}

export function filtersOf(view) {
  return Object.fromEntries(FILTERS.filter((name) => view[name]).map((name) => [name, view[name]]));
}

// Several names in one value have a line each.
export function lists(lines, name) {
  return `\n${lines ?? ""}\n`.includes(`\n${name}\n`);
}

// The filter `split` names one split, or the several of an average. Without it, all count.
export function splitsNamed(splits, lines) {
  return lines ? splits.filter(({ name }) => lists(lines, name)) : splits;
}

// What the cards depend on: the filters, and the models that were chosen for them.
export function listOf(view) {
  return view.cards ? { ...filtersOf(view), cards: view.cards } : filtersOf(view);
}

export function addressOf(view, section = GALLERY) {
  const query = String(new URLSearchParams(Object.entries(view).filter(([, value]) => value)));
  return query ? `#${section}?${query}` : `#${section}`;
}
