// What the tables and panels around the gallery need: copying, links into folded panels, printing, the theme.
import { byId } from "./dom.js";

async function copyText(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  throw new Error("This page is not allowed to use the clipboard.");
}

function enableCopying() {
  for (const button of document.querySelectorAll("[data-copy]")) {
    const label = button.textContent;
    button.addEventListener("click", async () => {
      const original = byId(button.dataset.copy);
      try {
        await copyText(original.textContent);
        button.textContent = "Copied";
      } catch {
        original.hidden = false;
        getSelection().selectAllChildren(original);
        button.textContent = "Selected";
      }
      setTimeout(() => (button.textContent = label), 1500);
    });
  }
}

function revealTarget() {
  const target = byId(location.hash.slice(1));
  if (!target?.closest("details")) return;
  for (let panel = target.closest("details"); panel; panel = panel.parentNode.closest("details")) panel.open = true;
  target.scrollIntoView();
}

function unfoldForPrinting() {
  let folded = [];
  addEventListener("beforeprint", () => {
    folded = [...document.querySelectorAll("main details:not([open])")];
    for (const panel of folded) panel.open = true;
  });
  addEventListener("afterprint", () => folded.forEach((panel) => (panel.open = false)));
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
}

export function startPage() {
  enableCopying();
  unfoldForPrinting();
  byId("theme").addEventListener("click", switchTheme);
  addEventListener("hashchange", revealTarget);
  revealTarget();
  return JSON.parse(byId("data").content.textContent);
}
