// Each model's colour and short name, which reports/model_labels.py gives to the tables and charts too.
import { html, svg } from "./dom.js";

const looks = new Map();

export function knowModels(catalogue) {
  for (const look of catalogue.looks) looks.set(look.name, look);
}

export function lookOf(name) {
  return looks.get(name) ?? { label: name };
}

export function modelName(name) {
  const { label, colour } = lookOf(name);
  return [svg("svg", { class: "swatch prediction", color: colour, "aria-hidden": "true" }), html("b", { class: "model", title: name }, label)];
}
