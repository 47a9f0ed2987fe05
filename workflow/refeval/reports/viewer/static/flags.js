// Samples flagged as bad labels. The browser keeps them, by the data that they belong to.
import { byId, download, store, stored } from "./dom.js";
import { counted } from "./wording.js";

export class Flags {
  constructor({ splits }) {
    this.splits = new Map(splits.map((split) => [split.name, split]));
    byId("download-flags").addEventListener("click", () => download(new Blob(this.lines().map((line) => `${line}\n`)), "bad-labels.txt"));
    byId("clear-flags").addEventListener("click", () => confirm("Remove all flags?") && this.clear());
    addEventListener("storage", () => this.read()); // another tab's
    this.read();
  }

  key(split) {
    return `refeval-flags ${this.splits.get(split).digest}`;
  }

  read() {
    this.ids = new Map([...this.splits.keys()].map((name) => [this.key(name), new Set(stored("localStorage", this.key(name)))]));
    this.show();
  }

  has(split, id) {
    return this.ids.get(this.key(split)).has(id);
  }

  toggle(split, id) {
    const ids = this.ids.get(this.key(split));
    if (!ids.delete(id)) ids.add(id);
    store("localStorage", this.key(split), [...ids]);
    this.show();
  }

  clear() {
    for (const key of this.ids.keys()) store("localStorage", key, []);
    this.read();
  }

  // As --exclude reads them.
  lines() {
    const own = ({ name, benchmark, split }) => [...this.ids.get(this.key(name))].map((id) => `${benchmark}/${split}/${id}`);
    return [...new Set([...this.splits.values()].flatMap(own))];
  }

  show() {
    const count = this.lines().length;
    byId("flags").hidden = !count;
    byId("flag-count").textContent = `${counted(count, "bad label")} flagged`;
    for (const card of byId("cards").children) card.classList.toggle("flagged", this.has(card.dataset.split, card.dataset.id));
  }
}
