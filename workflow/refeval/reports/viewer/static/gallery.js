// The cards of the selected samples, and their true count.
import { addressOf, currentView, filtersOf, listOf } from "./address.js";
import { card, isPair } from "./card.js";
import { samplesCommand } from "./command.js";
import { Detail } from "./detail.js";
import { byId, download, html } from "./dom.js";
import { FilterForm } from "./filters.js";
import { Flags } from "./flags.js";
import { showProblem } from "./messages.js";
import { counted, formatCount } from "./wording.js";

const CARDS_A_REQUEST = 200; // the most that the server gives
const MOST_CARDS_AT_ONCE = 2000;
const NO_CARDS = { total: 0, held: 0, samples: [] };

// An <image> in an SVG has no lazy loading of its own, and a long list would ask for thousands.
function loadImages(within) {
  for (const image of within.querySelectorAll("image[data-href]:not([href])")) image.setAttribute("href", image.dataset.href);
}

class Cards {
  constructor(source, catalogue, flags, pageSize) {
    Object.assign(this, { source, catalogue, flags, pageSize, cards: byId("cards") });
    this.nearby = new IntersectionObserver((seen) => seen.forEach((each) => each.isIntersecting && loadImages(each.target)), { rootMargin: "100%" });
    addEventListener("beforeprint", () => loadImages(this.cards));
    byId("more").addEventListener("click", () => this.showMore(pageSize).catch(showProblem));
    byId("all").addEventListener("click", () => this.showMore(MOST_CARDS_AT_ONCE).catch(showProblem));
    for (const link of document.querySelectorAll("[data-export]")) link.addEventListener("click", (event) => this.export(event).catch(showProblem));
  }

  get count() {
    return this.cards.children.length;
  }

  // Fetched first, since a browser would save an error's text as the file.
  async export(event) {
    event.preventDefault();
    const link = event.currentTarget;
    download(await this.source.exported(filtersOf(this.list), link.dataset.export), link.download);
  }

  async show(list, count) {
    if (this.list && addressOf(list) === addressOf(this.list)) return this.load(count);
    this.list = list;
    byId("command").textContent = samplesCommand(this.catalogue, filtersOf(list));
    for (const link of document.querySelectorAll("[data-export]")) link.href = this.source.exportUrl(filtersOf(list), link.dataset.export);
    Object.assign(this, { loading: null, held: Infinity });
    return this.load(Math.max(count, this.pageSize));
  }

  async showMore(more) {
    const first = this.count;
    await this.load(first + more);
    this.cards.children[first]?.focus({ preventScroll: true });
  }

  // Until the list has so many cards. One request follows another, and a new list ends those of the old one.
  load(count) {
    const [list, before] = [this.list, this.loading];
    const fetchPages = async () => {
      await before?.catch(() => {});
      let start = before ? this.count : 0;
      while (list === this.list && start < Math.min(count, this.held)) {
        this.cards.setAttribute("aria-busy", "true");
        const page = await this.source.cards(list, start, Math.min(count - start, CARDS_A_REQUEST)).catch((error) => {
          if (list === this.list) this.fail(start);
          throw error;
        });
        if (list === this.list) this.fill(page, start);
        start += page.samples.length;
      }
    };
    return (this.loading = fetchPages());
  }

  fail(start) {
    this.cards.setAttribute("aria-busy", "false");
    if (start) return;
    this.fill(NO_CARDS, 0);
    byId("shown").textContent = "";
    this.list = null; // so that it is asked for again
  }

  fill({ total, held, samples, isLowerBound, exportNotes, rowNote }, start) {
    const cards = samples.map((sample) => card(sample, this.list));
    if (!start) this.nearby.disconnect();
    for (const each of cards) this.nearby.observe(each);
    this.held = held;
    this.cards.classList.toggle("side-by-side", isPair(this.list));
    this.cards[start ? "append" : "replaceChildren"](...cards);
    this.cards.setAttribute("aria-busy", "false");
    this.flags.show();
    const left = held - this.count;
    byId("shown").textContent = `${isLowerBound ? "At least " : ""}${counted(total, "sample")}`;
    byId("rest").hidden = left <= 0;
    byId("loaded").textContent = `The first ${formatCount(this.count)} are shown.`;
    byId("all").hidden = left <= this.pageSize;
    byId("all").textContent = left > MOST_CARDS_AT_ONCE ? `Show ${formatCount(MOST_CARDS_AT_ONCE)} more` : `Show all ${formatCount(held)}`;
    byId("export")?.toggleAttribute("hidden", !total);
    byId("row-note")?.replaceChildren(rowNote ?? "");
    byId("export-notes")?.replaceChildren(...(exportNotes ?? []).map((note) => html("p", {}, note)));
    byId("export-caveats")?.toggleAttribute("hidden", !exportNotes?.length);
    const isWhole = held === total && !isLowerBound;
    byId("command").hidden = isWhole && !Object.keys(filtersOf(this.list)).length;
    const searched = isLowerBound ? " It lacks texts of other samples, which may match too." : "";
    byId("draw").textContent = isWhole ? "" : `This file holds ${formatCount(held)} of them.${searched} To see all, run refeval view, or:`;
  }

  focusOn({ split, id }) {
    [...this.cards.children].find(({ dataset }) => dataset.split === split && dataset.id === id)?.focus();
  }
}

// Gives the function that shows the address, with at least so many cards.
export function startGallery(source, catalogue, pageSize) {
  const flags = new Flags(catalogue);
  const [form, cards, detail] = [new FilterForm(catalogue), new Cards(source, catalogue, flags, pageSize), new Detail(source, flags)];
  let closed = null; // the sample that the list takes over from
  addEventListener("arrived", () => closed && cards.focusOn(closed.sample));
  addEventListener("pageshow", () => form.show(listOf(currentView()))); // a browser refills forms on Back
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input, select") || detail.dialog.open) return;
    event.preventDefault();
    byId("filter-search").focus();
  });
  return async (cardCount) => {
    const [view, list] = [currentView(), listOf(currentView())];
    closed = view.sample ? null : detail.hide();
    if (!cards.list || addressOf(list) !== addressOf(cards.list)) closed = null;
    showProblem(null);
    form.show(list);
    const reach = closed?.rank < cards.count + MOST_CARDS_AT_ONCE ? closed.rank + 1 : 0;
    const shown = [detail.show(view), !byId("gallery").hidden && cards.show(list, Math.max(cardCount, reach))];
    await Promise.all(shown).catch(showProblem);
  };
}
