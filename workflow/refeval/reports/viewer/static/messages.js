// Errors and news, at the window's lower edge, wherever the page is scrolled to.
import { byId } from "./dom.js";

export function showProblem(error) {
  if (error?.isOutdated) return showNews(error.message);
  byId("problem-text").textContent = error?.message ?? "";
  byId("problem").hidden = !error;
}

export function showNews(text) {
  if (byId("news-text").textContent !== text) byId("news-text").textContent = text;
  byId("news").hidden = !text;
}

// Nothing outside an open dialog can be seen or pressed.
export function moveMessages(parent) {
  parent.append(byId("messages"));
}

export function startMessages() {
  byId("dismiss").addEventListener("click", () => showProblem(null));
  byId("reload").addEventListener("click", () => location.reload());
}
