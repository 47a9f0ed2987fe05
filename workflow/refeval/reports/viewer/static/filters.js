// The filters' form, which shows the address and writes to it.
import { currentView, filtersOf, listOf, lists, splitsNamed } from "./address.js";
import { byId, html } from "./dom.js";
import { lookOf, modelName } from "./models.js";
import { goTo } from "./place.js";

const TYPING_PAUSE = 250; // milliseconds

function distinct(names) {
  return [...new Set(names)].filter(Boolean).sort(new Intl.Collator("en", { numeric: true }).compare);
}

function choicesFor(catalogue, filters) {
  const splits = splitsNamed(catalogue.splits, filters.split);
  return {
    model: catalogue.models,
    right: catalogue.models,
    wrong: catalogue.models,
    split: catalogue.splits.map(({ name }) => name),
    group: distinct(splits.flatMap(({ groups }) => groups)),
    outcome: distinct(splits.flatMap(({ outcomes }) => outcomes)),
  };
}

function valueOf(field) {
  if (field.type === "checkbox") return field.checked ? "1" : "";
  return field.matches("select") ? field.value : field.value.trim();
}

// The one text to search for is the filter `word`, or `search` where the answers count too.
function searchOf() {
  const text = valueOf(byId("filter-search"));
  return byId("in-answers").checked ? { word: "", search: text } : { word: text, search: "" };
}

export class FilterForm {
  constructor(catalogue) {
    this.catalogue = catalogue;
    this.form = byId("filters");
    this.fields = [...this.form.querySelectorAll("[data-filter]")];
    const choice = (name) => html("label", { class: "answer-line" }, html("input", { type: "checkbox", value: name }), modelName(name));
    byId("card-models").append(...catalogue.models.map(choice));
    this.choices = [...byId("card-models").querySelectorAll("input")];
    this.form.addEventListener("submit", (event) => event.preventDefault());
    this.form.addEventListener("change", ({ target }) => this.apply(target));
    this.form.addEventListener("input", ({ target }) => {
      clearTimeout(this.timer);
      if (target.matches("input:not([type=checkbox])")) this.timer = setTimeout(() => this.apply(target), TYPING_PAUSE);
    });
  }

  labelOf(field, value) {
    if (["model", "right", "wrong"].includes(field.dataset.filter)) return lookOf(value).label;
    const count = field.dataset.filter === "split" && splitsNamed(this.catalogue.splits, value).length;
    return count > 1 ? `the average's ${count} splits` : value;
  }

  changeBy(field) {
    if (field.dataset.filter) return { [field.dataset.filter]: valueOf(field) };
    if (!this.choices.includes(field)) return searchOf();
    return { cards: this.choices.filter((box) => box.checked).map((box) => box.value).join("\n") };
  }

  apply(field) {
    clearTimeout(this.timer);
    this.showInvalid();
    const [change, list] = [this.changeBy(field), listOf(currentView())];
    const changed = Object.keys(change).filter((name) => change[name] !== (list[name] ?? ""));
    if (!changed.length || !field.validity.valid) return;
    // Back undoes a typed text as a whole, and not each of its letters.
    goTo({ ...list, ...change }, { replace: changed.every((name) => field.matches("input") && change[name] && list[name]) });
  }

  showInvalid() {
    byId("invalid").hidden = this.fields.every((field) => field.validity.valid);
  }

  show(list) {
    const choices = choicesFor(this.catalogue, list);
    for (const field of this.fields) {
      const [names, value] = [choices[field.dataset.filter], list[field.dataset.filter] ?? ""];
      if (names) {
        const fixed = [...field.querySelectorAll("[data-fixed]")];
        const listed = [...new Set([...names, value])].filter((name) => !fixed.some((option) => option.value === name));
        field.replaceChildren(...fixed, ...listed.map((name) => html("option", { value: name, title: name }, this.labelOf(field, name))));
      }
      if (field.type === "checkbox") field.checked = Boolean(value);
      else if (names || valueOf(field) !== value) field.value = value;
      field.classList.toggle("set", Boolean(value));
    }
    const [search, text] = [byId("filter-search"), list.search ?? list.word ?? ""];
    if (valueOf(search) !== text) search.value = text;
    if (text) byId("in-answers").checked = Boolean(list.search);
    search.classList.toggle("set", Boolean(text));
    for (const box of this.choices) box.checked = lists(list.cards, box.value);
    this.showInvalid();
    byId("clear").hidden = !Object.keys(filtersOf(list)).length;
  }
}
