// The samples of `refeval view`, which the server selects. Each request names the state of the runs that the page
// was made from, and is answered from that state or not at all.

const CONFLICT = 409;
const GONE = "The viewer does not answer. Start `refeval view` again, and open the URL that it prints.";

export function serverSource(state) {
  const fetched = async (route, parameters) => {
    const response = await fetch(`${route}?${new URLSearchParams({ ...parameters, state })}`).catch(() => {
      throw Object.assign(new Error(GONE), { isOutdated: true });
    });
    if (response.ok) return response;
    throw Object.assign(new Error((await response.json()).error), { isOutdated: response.status === CONFLICT });
  };
  const json = async (...request) => (await fetched(...request)).json();
  return {
    cards: (list, start, count) => json("api/samples", { ...list, start, count }),
    sample: (list, key) => json("api/sample", { ...list, ...key }),
    testedPage: async () => new DOMParser().parseFromString(await (await fetched("tested")).text(), "text/html"),
    news: () => json("api/news"),
    exportUrl: (filters, format) => `export?${new URLSearchParams({ ...filters, format, state })}`,
    exported: async (filters, format) => (await fetched("export", { ...filters, format })).blob(),
  };
}
