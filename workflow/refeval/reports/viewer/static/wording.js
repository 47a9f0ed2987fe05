// Numbers, outcomes and a sample's words, as cards and the large view both show them.
import { html } from "./dom.js";

export function formatCount(number) {
  return number.toLocaleString("en-US");
}

export function counted(number, noun) {
  return `${formatCount(number)} ${noun}${number === 1 ? "" : "s"}`;
}

// Rounded down, so that a miss never reads as 0.50.
export function roundedDown(value) {
  return (Math.floor(value * 100 + 1e-9) / 100).toFixed(2);
}

export function formatIou(iou) {
  return iou == null ? "" : `IoU ${roundedDown(iou)}`;
}

export function outcomeTag(outcome) {
  const tone = { hit: "good", captioned: "" }[outcome] ?? "warn";
  return html("span", { class: `tag ${tone}` }, outcome);
}

export function sampleWords(sample) {
  if (sample.objects) return [html("span", { class: "label" }, "True objects "), sample.objects.map(([label, count]) => `${count} ${label}`).join(", ") || "none"];
  if (sample.references.length) return [html("span", { class: "label" }, "True captions "), `“${sample.references.join("”, “")}”`];
  return [`“${sample.expression}”`, sample.absent && html("span", { class: "aside" }, " (nothing matches)")];
}
