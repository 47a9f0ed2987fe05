// The address holds the whole view, as #gallery?model=ours&in=<split>&sample=<id>.

export const FILTERS = ["model", "split", "group", "outcome", "right", "wrong", "all_wrong", "min_iou", "max_iou", "search", "image", "id", "sort"];
const GALLERY = "#gallery";

export function isGalleryAddress() {
  return location.hash.split("?")[0] === GALLERY;
}

export function currentView() {
  return isGalleryAddress() ? Object.fromEntries(new URLSearchParams(location.hash.slice(GALLERY.length))) : {};
}

export function filtersOf(view) {
  return Object.fromEntries(FILTERS.filter((name) => view[name]).map((name) => [name, view[name]]));
}

export function addressOf(view) {
  const query = String(new URLSearchParams(Object.entries(view).filter(([, value]) => value)));
  return query ? `${GALLERY}?${query}` : GALLERY;
}

// With `replace`, the step is not one that Back returns to.
export function goTo(view, { replace = false } = {}) {
  if (addressOf(view) === location.hash) return;
  history[replace ? "replaceState" : "pushState"](null, "", addressOf(view));
  dispatchEvent(new Event("viewchange"));
}

export function onViewChange(listener) {
  for (const type of ["viewchange", "hashchange"]) addEventListener(type, listener);
}
