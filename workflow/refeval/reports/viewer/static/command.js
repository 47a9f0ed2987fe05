// The terminal's command for a selection.

function shellWord(text) {
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}

function flag(name, value) {
  const option = `--${name.replace("_", "-")}`;
  return name === "all_wrong" ? option : `${option}${value.startsWith("-") ? "=" : " "}${shellWord(value)}`;
}

export function samplesCommand(catalogue, { split: splitName, ...filters }) {
  const { benchmark, split, task } = catalogue.splits.find(({ name }) => name === splitName) ?? {};
  const flags = Object.entries({ benchmark, split, task, ...filters }).filter(([, value]) => value);
  // The other conditions on "any model" or "every model" depend on which models there are.
  const namesModel = (filters.model || filters.right || filters.wrong) && !filters.all_wrong;
  const models = catalogue.isOfSomeModels && !namesModel ? catalogue.models.map(shellWord) : [];
  return ["refeval samples", ...models, ...flags.map(([name, value]) => flag(name, value))].join(" ");
}
