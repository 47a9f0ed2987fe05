// The terminal's command for a selection.
import { splitsNamed } from "./address.js";

function shellWord(text) {
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}

function flag(name, value) {
  const option = `--${name.replace("_", "-")}`;
  return name === "all_wrong" ? option : `${option}${value.startsWith("-") ? "=" : " "}${shellWord(value)}`;
}

// The flags that choose these splits' runs.
function runFlags(splits) {
  const listed = (key) => [key, [...new Set(splits.map((split) => split[key]))].join(",")];
  return Object.fromEntries(["benchmark", "split", "task"].map(listed));
}

export function samplesCommand(catalogue, { split, ...filters }) {
  const runs = split || catalogue.isOfSomeSplits ? runFlags(splitsNamed(catalogue.splits, split)) : {};
  const flags = Object.entries({ ...runs, ...filters }).filter(([, value]) => value);
  // The other conditions on "any model" or "every model" depend on which models there are.
  const namesModel = (filters.model || filters.right || filters.wrong) && !filters.all_wrong;
  const models = catalogue.isOfSomeModels && !namesModel ? catalogue.models.map(shellWord) : [];
  return ["refeval samples", ...models, ...flags.map(([name, value]) => flag(name, value))].join(" ");
}
