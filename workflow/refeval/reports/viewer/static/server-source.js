// The samples of `refeval view`, which the server selects.

async function fetched(route, parameters) {
  const response = await fetch(`${route}?${new URLSearchParams(parameters)}`).catch(() => {
    throw new Error("The viewer does not answer. Start `refeval view` again, and reload this page.");
  });
  const body = await response.json();
  if (!response.ok) throw new Error(body.error);
  return body;
}

export const serverSource = {
  cards: (filters, start, count) => fetched("api/samples", { ...filters, start, count }),
  sample: (filters, key) => fetched("api/sample", { ...filters, ...key }),
  exportUrl: (filters, format) => `export?${new URLSearchParams({ ...filters, format })}`,
};
