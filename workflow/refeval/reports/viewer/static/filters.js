// The filters' form, which shows the address and writes to it.
import { currentView, filtersOf, goTo } from "./address.js";
import { byId, html } from "./dom.js";

const TYPING_PAUSE = 250; // milliseconds

function distinct(names) {
  return [...new Set(names)].filter(Boolean).sort(new Intl.Collator("en", { numeric: true }).compare);
}

function choicesFor(catalogue, filters) {
  const splits = catalogue.splits.filter(({ name }) => name === (filters.split ?? name));
  return {
    model: catalogue.models,
    right: catalogue.models,
    wrong: catalogue.models,
    split: catalogue.splits.map(({ name }) => name),
    group: distinct(splits.flatMap(({ groups }) => groups)),
    outcome: distinct(splits.flatMap(({ outcomes }) => outcomes)),
  };
}

export class FilterForm {
  constructor(catalogue) {
    this.catalogue = catalogue;
    this.form = byId("filters");
    this.fields = [...this.form.querySelectorAll("[data-filter]")];
    this.form.addEventListener("submit", (event) => event.preventDefault());
    this.form.addEventListener("change", ({ target }) => this.apply(target));
    this.form.addEventListener("input", ({ target }) => {
      clearTimeout(this.timer);
      if (target.matches("input:not([type=checkbox])")) this.timer = setTimeout(() => this.apply(target), TYPING_PAUSE);
    });
  }

  apply(field) {
    clearTimeout(this.timer);
    const [name, filters] = [field.dataset.filter, filtersOf(currentView())];
    const value = field.type === "checkbox" ? (field.checked ? "1" : "") : field.matches("select") ? field.value : field.value.trim();
    if (value === (filters[name] ?? "") || !field.validity.valid) return;
    // Back undoes a typed text as a whole, and not each of its letters.
    goTo({ ...filters, [name]: value }, { replace: field.matches("input") && Boolean(value && filters[name]) });
  }

  show(filters) {
    const choices = choicesFor(this.catalogue, filters);
    for (const field of this.fields) {
      const [names, value] = [choices[field.dataset.filter], filters[field.dataset.filter] ?? ""];
      if (names) {
        const fixed = [...field.querySelectorAll("[data-fixed]")];
        const listed = [...new Set([...names, value])].filter((name) => !fixed.some((option) => option.value === name));
        field.replaceChildren(...fixed, ...listed.map((name) => html("option", { value: name }, name)));
      }
      if (field.type === "checkbox") field.checked = Boolean(value);
      else if (names || field.value.trim() !== value) field.value = value;
      field.classList.toggle("set", Boolean(value));
    }
    byId("clear").hidden = !Object.keys(filters).length;
  }
}
