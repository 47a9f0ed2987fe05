// One sample in the gallery. The whole card is a link to its large view.
import { addressOf } from "./address.js";
import { html } from "./dom.js";
import { modelName } from "./models.js";
import { answerLayer, answersInOrder, drawScene, truthLayers, VERDICTS } from "./scene.js";
import { counted, formatIou, outcomeTag, sampleWords } from "./wording.js";

export function isPair(filters) {
  return Boolean(filters.right && filters.wrong);
}

export function answerLine(answer) {
  return [modelName(answer.model), html("span", { class: "verdict" }, outcomeTag(answer.outcome), html("span", { class: "aside iou" }, formatIou(answer.iou)))].flat();
}

function answerLines(answer) {
  const caption = answer.caption != null && html("p", { class: "clamped" }, html("span", { class: "label" }, "Its caption "), `“${answer.caption}”`);
  const total = (verdict) => `${answer.classes.reduce((sum, each) => sum + each[verdict].length, 0)} ${verdict}`;
  const totals = answer.classes && html("p", { class: "aside" }, VERDICTS.map(total).join(", "));
  return html("div", {}, html("p", { class: "answer-line" }, answerLine(answer)), caption, totals);
}

export function card(sample, list) {
  const answers = answersInOrder(sample).filter((answer) => sample.shown.includes(answer.model));
  const truth = truthLayers(sample);
  const layers = answers.map((answer, place) => answerLayer(sample, answer, place));
  const scenes = (isPair(list) ? layers.map((layer) => [layer]) : [layers]).map((own) => drawScene(sample, [...truth, ...own], { isLazy: true }));
  const others = sample.answered - answers.length;
  const fact = (kind, text) => html("span", { class: kind, title: text }, text);
  return html(
    "a",
    {
      class: "card",
      href: addressOf({ ...list, in: sample.split, sample: sample.id }),
      "data-id": sample.id,
      "data-split": sample.split,
      "data-groups": JSON.stringify(sample.groups),
      "data-model": answers.at(-1)?.model,
      "data-outcome": answers.at(-1)?.outcome,
    },
    html("div", { class: "scenes" }, scenes),
    html("p", { class: "words clamped" }, sampleWords(sample)),
    html("div", { class: "answers" }, answers.map(answerLines)),
    others > 0 && html("p", { class: "aside others" }, `+${counted(others, "more model")}`),
    html("p", { class: "aside facts" }, fact("split", sample.split), "·", fact("id", `id ${sample.id}`), sample.judged > 1 && html("span", { class: "hits" }, `${sample.hits} of ${sample.judged} right`)),
  );
}
