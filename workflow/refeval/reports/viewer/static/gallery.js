// The cards of the selected samples, and their true count.
import { addressOf, currentView, filtersOf, onViewChange } from "./address.js";
import { card, isPair } from "./card.js";
import { samplesCommand } from "./command.js";
import { Detail } from "./detail.js";
import { byId, html } from "./dom.js";
import { FilterForm } from "./filters.js";
import { counted, formatCount } from "./wording.js";

class Cards {
  constructor(source, catalogue, pageSize) {
    Object.assign(this, { source, catalogue, pageSize, list: byId("cards") });
    byId("more").addEventListener("click", () => this.load(this.list.children.length).catch(showProblem));
  }

  async show(filters) {
    if (this.filters && addressOf(filters) === addressOf(this.filters)) return;
    this.filters = filters;
    byId("command").textContent = samplesCommand(this.catalogue, filters);
    for (const link of document.querySelectorAll("[data-export]")) link.href = this.source.exportUrl(filters, link.dataset.export);
    try {
      await this.load(0);
    } catch (error) {
      if (filters === this.filters) this.fill({ total: 0, held: 0, samples: [] }, 0);
      throw error;
    }
  }

  async load(start) {
    const request = (this.request = this.source.cards(this.filters, start, this.pageSize));
    this.list.setAttribute("aria-busy", "true");
    const page = await request;
    if (request === this.request) this.fill(page, start);
  }

  fill({ total, held, samples, isLowerBound, exportNotes }, start) {
    const cards = samples.map((sample) => card(sample, this.filters));
    this.list.classList.toggle("side-by-side", isPair(this.filters));
    this.list[start ? "append" : "replaceChildren"](...cards);
    this.list.setAttribute("aria-busy", "false");
    if (start) cards[0]?.focus();
    const shown = start + cards.length;
    byId("more").hidden = shown >= held;
    byId("shown").textContent = `${formatCount(shown)} of ${isLowerBound ? "at least " : ""}${counted(total, "sample")}`;
    byId("export")?.toggleAttribute("hidden", !total);
    byId("export-notes")?.replaceChildren(...(exportNotes ?? []).map((note) => html("p", {}, note)));
    byId("export-caveats")?.toggleAttribute("hidden", !exportNotes?.length);
    const isWhole = held === total && !isLowerBound;
    byId("command").hidden = isWhole && !Object.keys(this.filters).length;
    const searched = isLowerBound ? " It lacks texts of other samples, which may match too." : "";
    byId("draw").textContent = isWhole ? "" : `This file holds ${formatCount(held)} of them.${searched} To see all, run refeval view, or:`;
  }
}

function showProblem(error) {
  byId("problem").textContent = error.message;
}

export function startGallery(source, catalogue, pageSize) {
  const [form, cards, detail] = [new FilterForm(catalogue), new Cards(source, catalogue, pageSize), new Detail(source)];
  const update = () => {
    const view = currentView();
    byId("problem").textContent = "";
    form.show(filtersOf(view));
    cards.show(filtersOf(view)).catch(showProblem);
    detail.show(view).catch((error) => {
      detail.hide();
      showProblem(error);
    });
  };
  onViewChange(update);
  addEventListener("pageshow", () => form.show(filtersOf(currentView()))); // a browser refills forms on Back
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input, select") || detail.dialog.open) return;
    event.preventDefault();
    byId("filter-search").focus();
  });
  update();
}
