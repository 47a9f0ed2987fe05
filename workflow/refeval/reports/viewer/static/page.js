// What the tables and panels around the gallery need: copying, printing, the theme.
import { byId } from "./dom.js";
import { startMessages } from "./messages.js";
import { knowModels } from "./models.js";

async function copyText(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  throw new Error("This page is not allowed to use the clipboard.");
}

async function copyOnClick({ target: button }) {
  if (!button.dataset?.copy) return;
  const original = byId(button.dataset.copy);
  button.dataset.label ??= button.textContent;
  try {
    await copyText(original.textContent);
    button.textContent = "Copied";
  } catch {
    original.hidden = false;
    getSelection().selectAllChildren(original);
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = button.dataset.label), 1500);
}

function prepareForPrinting() {
  let folded = [];
  addEventListener("beforeprint", () => {
    folded = [...document.querySelectorAll("main details:not([open], .unprinted)")];
    for (const panel of folded) panel.open = true;
    for (const table of document.querySelectorAll(".scores")) table.style.setProperty("--columns", [...table.rows].at(-1).cells.length);
  });
  addEventListener("afterprint", () => folded.forEach((panel) => (panel.open = false)));
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
}

export function startPage() {
  document.addEventListener("click", copyOnClick);
  prepareForPrinting();
  startMessages();
  byId("theme").addEventListener("click", switchTheme);
  const data = JSON.parse(byId("data").content.textContent);
  knowModels(data);
  return data;
}
