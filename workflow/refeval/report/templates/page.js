// The gallery's filters. Without JavaScript every card is shown.
const cards = [...document.querySelectorAll("#cards .card")];
const filters = [...document.querySelectorAll("[data-filter]")];
const more = document.getElementById("more");
const pageSize = innerWidth < 600 ? 6 : 12;
let limit = pageSize;

function passes(card, { dataset: { filter }, value }) {
  if (!value) return true;
  return filter === "group" ? JSON.parse(card.dataset.groups).includes(value) : card.dataset[filter] === value;
}

function update() {
  const matching = cards.filter((card) => filters.every((select) => passes(card, select)));
  const shown = new Set(matching.slice(0, limit));
  for (const card of cards) card.hidden = !shown.has(card);
  more.hidden = shown.size === matching.length;
  document.getElementById("shown").value = `${shown.size} of ${matching.length} examples`;
}

for (const select of filters) select.addEventListener("change", () => { limit = pageSize; update(); });
more.addEventListener("click", () => { limit += 2 * pageSize; update(); });
update();
