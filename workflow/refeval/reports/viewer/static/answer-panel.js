// What one model was given for a sample, and all that it answered.
import { html } from "./dom.js";
import { VERDICTS } from "./scene.js";
import { roundedDown } from "./wording.js";

// The span counts characters as Python does, where JavaScript counts an emoji twice.
function marked(text, span) {
  if (!span) return text;
  const characters = [...text];
  const part = (start, end) => characters.slice(start, end).join("");
  return [part(0, span[0]), html("mark", { title: "The part that was read" }, part(...span)), part(span[1])];
}

function labelled(label, className, ...content) {
  return [html("h4", {}, label), html("pre", { class: className, tabindex: 0 }, ...content)];
}

function answerText(answer) {
  if (answer.text == null) return [];
  const label = answer.outcome === "failed" ? "Error" : answer.cutOff ? "Answer (cut off)" : "Answer";
  return labelled(label, "answer", answer.text ? marked(answer.text, answer.read) : "(empty)");
}

function listed(shapes) {
  return shapes.map((shape) => `[${shape.join(", ")}]`);
}

function roundTexts(round, place, rounds) {
  const isZoomed = rounds.some(({ window }) => window);
  return [
    rounds.length > 1 && html("h4", { class: "round" }, `Request ${place + 1} of ${rounds.length}`),
    isZoomed && sentImage(round),
    round.prompt && !(round.window && round.prompt === rounds[0].prompt) && labelled("Prompt", "prompt", round.prompt),
    round.reasoning && labelled("Reasoning", "reasoning", round.reasoning),
    answerText(round),
    round.found && html("p", { class: "aside found" }, `In the whole image: ${listed(round.found).join(" ") || "no shape"}`),
  ].flat();
}

function byClass(classes) {
  const row = (cell, texts) => html("tr", {}, texts.map((text) => html(cell, {}, String(text))));
  const rows = classes.map((each) => row("td", [each.label || "(no label)", ...VERDICTS.map((verdict) => each[verdict].length)]));
  return [html("h4", {}, "Boxes by class, at IoU 0.5"), html("table", { class: "by-class" }, row("th", ["class", ...VERDICTS]), rows)];
}

function readAs({ boxes, points, mask, caption, classes, count }) {
  if (classes) return classes.length ? byClass(classes) : [];
  if (count) return labelled("Read as", "read-as", `${count.given}, where ${count.true} is right`);
  if (caption != null) return labelled("Predicted caption", "read-as", caption);
  const shapes = listed([...boxes, ...points]).join("\n");
  if (mask && !shapes) return labelled("Read as", "read-as", "a mask");
  return shapes ? labelled("Read as, in pixels", "read-as", shapes) : [];
}

function sentImage({ sentSize, sentUrl, window }) {
  if (!sentSize) return null;
  const label = `${window ? `Crop ${listed([window])}` : "Image"} as sent, ${sentSize.join(" × ")}`;
  if (!sentUrl) return html("p", { class: "aside" }, label);
  const image = html("img", { alt: label, onerror: () => image.replaceWith("Its file is no longer there.") });
  const load = () => image.src || image.setAttribute("src", sentUrl);
  const link = html("a", { href: sentUrl, target: "_blank", title: "Open at full size" }, image);
  return html("details", { class: "sent", open: Boolean(window), ontoggle: load }, html("summary", {}, label), link);
}

export function answerPanel(answer) {
  const values = Object.entries(answer.values).map(([name, value]) => html("span", {}, `${name} `, html("b", {}, String(Number(roundedDown(value))))));
  return html(
    "div",
    { class: "panel" },
    answer.system && labelled("System message", "system", answer.system),
    [...(answer.earlier ?? []), answer].flatMap(roundTexts),
    readAs(answer),
    html("p", { class: "aside values" }, values),
    !answer.window && sentImage(answer),
  );
}
