// Moving about the page. Each step of the history keeps the user's place: how far the page was scrolled, how many
// cards it had, which panels were open and which link had the focus.
import { addressOf, currentView, GALLERY, listOf, sectionOf } from "./address.js";
import { byId, store, stored } from "./dom.js";

const MOST_PLACES = 50;
const places = new Map(stored("sessionStorage", "refeval-places") ?? []);
let showView; // shows the address with at least so many cards, and resolves when they are there
let presentStep;
let moves = 0;

function folds() {
  return [...document.querySelectorAll("main details")];
}

function rememberPlace() {
  if (!presentStep) return; // it is still on its way there
  places.delete(presentStep);
  places.set(presentStep, {
    top: scrollY,
    cards: byId("cards").children.length,
    open: folds().map((fold) => fold.open),
    link: document.activeElement.closest("main a")?.getAttribute("href"),
  });
}

function returnTo({ top, open, link }) {
  if (open.length === folds().length) folds().forEach((fold, at) => (fold.open = open[at]));
  if (link) document.querySelector(`main a[href="${CSS.escape(link)}"]`)?.focus({ preventScroll: true });
  scrollTo(0, top);
}

function revealSection() {
  const target = byId(sectionOf());
  if (!target) return;
  for (let panel = target.closest("details"); panel; panel = panel.parentNode.closest("details")) panel.open = true;
  target.scrollIntoView();
  target.tabIndex = -1;
  if (!byId("detail").open) target.focus({ preventScroll: true });
}

async function arrive({ isJump }) {
  if (!history.state?.step) history.replaceState({ step: String(Math.random()) }, "");
  const [{ step }, move] = [history.state, ++moves];
  const place = isJump ? places.get(step) : null;
  presentStep = place ? null : step;
  const shown = showView(place?.cards ?? 0);
  if (isJump && !place) revealSection();
  await shown;
  if (move !== moves) return;
  if (place) returnTo(place);
  else if (isJump) byId(sectionOf())?.scrollIntoView(); // the cards have moved it, or made room for it
  presentStep = step;
  dispatchEvent(new Event("arrived"));
}

// With `replace`, the step is not one that Back returns to.
export function goTo(view, { section = GALLERY, replace = false, isJump = false } = {}) {
  const address = addressOf(view, section);
  rememberPlace();
  if (replace || address === location.hash) {
    history.replaceState(history.state, "", address);
    if (isJump) places.delete(history.state.step);
  } else {
    history.pushState({ step: String(Math.random()), isOverList: Boolean(view.sample) && !currentView().sample }, "", address);
  }
  arrive({ isJump });
}

// Back is then not left with the sample to open again.
export function closeSample() {
  if (history.state.isOverList) {
    history.replaceState({ ...history.state, isOverList: false }, ""); // or a second press would go back further
    history.back();
  } else goTo(listOf(currentView()), { replace: true });
}

// A link with a query sets the filters, and one without keeps them.
function followLink(event) {
  const hash = event.target.closest("a[href^='#']")?.getAttribute("href");
  if (!hash || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  const view = hash.includes("?") ? { ...currentView(hash), cards: currentView().cards } : listOf(currentView());
  goTo(view, { section: sectionOf(hash), isJump: !view.sample });
}

export function followAddress(show) {
  showView = show;
  history.scrollRestoration = "manual";
  document.addEventListener("click", followLink);
  addEventListener("hashchange", () => {
    rememberPlace();
    arrive({ isJump: true });
  });
  addEventListener("pagehide", () => {
    rememberPlace();
    store("sessionStorage", "refeval-places", [...places].slice(-MOST_PLACES));
  });
  arrive({ isJump: true });
}
