// A sample's image with its shapes. Truth is solid and tinted; a prediction is dashed and hatched at its own
// angle, on top of the truth, so that overlapping masks never blend into a colour that is not in the key.
import { svg } from "./dom.js";
import { maskOutlines } from "./masks.js";
import { lookOf } from "./models.js";

const HATCH_ANGLES = [45, -45, 0, 90, 30, -30, 60, -60, 15, -15, 75, -75]; // one for each colour
const HATCHES_ACROSS = 70;
const SMALL_TARGET = 0.025; // of the image's longer side
const CAPTIONS_ACROSS = 48; // lines of a box's caption that would fill the longer side
export const VERDICTS = ["matched", "missed", "false"];
let patternCount = 0;

function corners([x1, y1, x2, y2]) {
  return [x1, y1, x2, y1, x2, y2, x1, y2];
}

function layerOf(name, kind, shapes, size) {
  const regions = [...(shapes.polygons ?? []), ...(shapes.mask ? maskOutlines(shapes.mask, size) : [])];
  const boxes = shapes.classes ? [] : (shapes.boxes ?? []).map(corners);
  return { name, kind, regions, boxes, points: shapes.points ?? [], classes: shapes.classes };
}

export function truthLayers(sample) {
  const truth = layerOf("truth", "truth", sample.truth, sample.size);
  return sample.ignore ? [truth, { ...layerOf("ignored", "ignored", { mask: sample.ignore }, sample.size), angle: 90 }] : [truth];
}

// The answers that the view is about come first.
export function answersInOrder(sample) {
  const place = ({ model }) => (sample.shown.includes(model) ? sample.shown.indexOf(model) : sample.shown.length);
  return [...sample.answers].sort((first, second) => place(first) - place(second));
}

export function answerLayer(sample, answer, place) {
  const { colour, place: number } = lookOf(answer.model);
  const angle = HATCH_ANGLES[number % HATCH_ANGLES.length];
  const windows = [...(answer.earlier ?? []), answer].flatMap(({ window }) => (window ? [corners(window)] : []));
  return { ...layerOf(`model:${answer.model}`, `prediction dashes-from-${place % 3}`, answer, sample.size), colour, angle, windows };
}

// As [x, y, width, height], or null for a layer with no shape.
export function boundsOf({ regions, boxes, points }) {
  const [low, high] = [[Infinity, Infinity], [-Infinity, -Infinity]];
  for (const shape of [...regions, ...boxes, ...points]) {
    shape.forEach((value, at) => {
      low[at % 2] = Math.min(low[at % 2], value);
      high[at % 2] = Math.max(high[at % 2], value);
    });
  }
  return low[0] === Infinity ? null : [...low, high[0] - low[0], high[1] - low[1]];
}

function outlined(polygons, className, fill = "none") {
  const d = polygons.map((polygon) => `M${polygon.join(" ")}z`).join("");
  return d ? [svg("path", { class: "halo", d }), svg("path", { class: className, d, fill })] : [];
}

// A detection's boxes of one verdict. The caption of a missed one lies below, clear of a box that nearly hit it.
function judged(classes, verdict) {
  const boxes = classes.flatMap((each) => each[verdict === "false" ? "drawn" : verdict].map((box) => [box, each.label]));
  const isMissed = verdict === "missed";
  const caption = ([[x, top, , bottom], label]) =>
    svg("text", { x, y: isMissed ? bottom : top, dx: ".25em", dy: isMissed ? "-.35em" : "1.05em" }, verdict === "matched" ? label : `${verdict} ${label}`);
  return boxes.length > 0 && svg("g", { class: `verdict-${verdict}` }, outlined(boxes.map(([box]) => corners(box)), "box"), boxes.map(caption));
}

function drawn(layer) {
  const id = `hatch-${patternCount++}`;
  const isHatched = layer.angle != null && layer.regions.length > 0;
  // A stroke of no length with round ends is a dot that keeps its size at any zoom.
  const dots = layer.points.map(([x, y]) => `M${x} ${y}h0`).join("");
  return svg(
    "g",
    { class: `layer ${layer.kind}`, color: layer.colour, "data-layer": layer.name },
    isHatched && svg("pattern", { id, width: 1, height: 1, patternUnits: "userSpaceOnUse", "data-angle": layer.angle }, svg("rect", { width: 0.16, height: 1 })),
    outlined(layer.regions, "region", isHatched ? `url(#${id})` : "currentColor"),
    outlined(layer.windows ?? [], "window"),
    outlined(layer.boxes, "box"),
    layer.classes && VERDICTS.toReversed().map((verdict) => judged(layer.classes, verdict)),
    dots && [svg("path", { class: "point-halo", d: dots }), svg("path", { class: "point", d: dots })],
  );
}

// A ring around a target that would be lost at this scale.
function locator(truth, size) {
  const bounds = boundsOf(truth);
  if (!bounds || Math.max(bounds[2], bounds[3]) > SMALL_TARGET * Math.max(...size)) return null;
  const [x, y, width, height] = bounds;
  return svg("circle", { class: "locator", cx: x + width / 2, cy: y + height / 2, r: 1.4 * SMALL_TARGET * Math.max(...size) });
}

// Shows the part [x, y, width, height] of the image.
export function frameScene(scene, part) {
  scene.setAttribute("viewBox", part.join(" "));
  scene.setAttribute("font-size", Math.max(part[2], part[3]) / CAPTIONS_ACROSS);
  for (const pattern of scene.querySelectorAll("pattern")) {
    pattern.setAttribute("patternTransform", `rotate(${pattern.dataset.angle}) scale(${Math.max(part[2], part[3]) / HATCHES_ACROSS})`);
  }
}

// With `isLazy`, the image is asked for only once `href` is set to its `data-href`.
export function drawScene(sample, layers, { isLazy = false } = {}) {
  const [width, height] = sample.size;
  const source = (url) => (isLazy && !url.startsWith("data:") ? { "data-href": url } : { href: url });
  const image = (url, [x, y, across, down]) => svg("image", { ...source(url), x, y, width: across, height: down, preserveAspectRatio: "none" });
  const groups = layers.map(drawn);
  groups[0].append(locator(layers[0], sample.size) ?? "");
  const scene = svg(
    "svg",
    { class: "scene", role: "img", "aria-label": sample.image },
    svg("rect", { class: "blank", width, height }),
    sample.imageUrl && image(sample.imageUrl, [0, 0, width, height]),
    sample.inset && image(sample.inset.url, sample.inset.part),
    groups,
  );
  frameScene(scene, [0, 0, width, height]);
  return scene;
}
