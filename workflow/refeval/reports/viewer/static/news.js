// While the viewer's page is seen, it asks how far the runs under way are, and whether the kept ones have changed.
import { byId, html } from "./dom.js";
import { showNews } from "./messages.js";
import { formatCount } from "./wording.js";

const PAUSE = 3000; // milliseconds

function progressLine({ name, answered, total, soFar, isRunning }) {
  const facts = [`${formatCount(answered)} of ${formatCount(total)} answers`, soFar, !isRunning && "stopped"];
  return html("li", {}, html("progress", { max: total, value: answered, "aria-label": name }), html("b", {}, name), facts.filter(Boolean).join(", "));
}

export function followStore(source) {
  const ask = async () => {
    try {
      const { news, underWay } = await source.news();
      showNews(news);
      byId("under-way").replaceChildren(...underWay.map(progressLine));
    } catch (error) {
      showNews(error.message);
    }
  };
  const keepAsking = async () => {
    if (!document.hidden) await ask();
    setTimeout(keepAsking, PAUSE);
  };
  keepAsking();
}
