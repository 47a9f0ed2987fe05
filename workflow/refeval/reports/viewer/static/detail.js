// The large view of one sample: its image with zoom, a switch for each layer, and each model's answer.
import { addressOf, currentView, listOf } from "./address.js";
import { answerPanel } from "./answer-panel.js";
import { answerLine, isPair } from "./card.js";
import { byId, html } from "./dom.js";
import { moveMessages } from "./messages.js";
import { closeSample, goTo } from "./place.js";
import { answerLayer, answersInOrder, boundsOf, drawScene, truthLayers } from "./scene.js";
import { formatCount, sampleWords } from "./wording.js";
import { Zoom } from "./zoom.js";

const ZOOM_STEP = 1.6;
const PAN_STEP = 0.2;
const STEPS = { ArrowLeft: -1, ArrowRight: 1 };
const PANS = { ArrowLeft: [-PAN_STEP, 0], ArrowRight: [PAN_STEP, 0], ArrowUp: [0, -PAN_STEP], ArrowDown: [0, PAN_STEP] };

function sampleFacts(sample) {
  const link = (view, text) => html("a", { href: addressOf(view) }, text);
  const lacking = sample.hasImage ? "the image is left out to keep this file small" : "the image is not at hand";
  const facts = [
    sample.split,
    `id ${sample.id}`,
    link({ image: sample.image }, sample.image),
    sample.imageUrl ? sample.size.join(" × ") : lacking,
    ...sample.groups.map((group) => link({ split: sample.split, group }, group)),
  ];
  return facts.flatMap((fact) => [" · ", fact]).slice(1);
}

export class Detail {
  constructor(source, flags) {
    Object.assign(this, { source, flags, dialog: byId("detail"), stepsLeft: 0 });
    const actions = {
      previous: () => this.step(-1),
      next: () => this.step(1),
      close: closeSample,
      flag: () => this.toggleFlag(),
      closer: () => this.zoom.by(ZOOM_STEP),
      further: () => this.zoom.by(1 / ZOOM_STEP),
      fit: () => this.zoom.fit(),
      target: () => this.zoom.to(this.target),
    };
    for (const button of this.dialog.querySelectorAll("[data-action]")) button.addEventListener("click", actions[button.dataset.action]);
    this.dialog.addEventListener("cancel", (event) => {
      event.preventDefault();
      closeSample();
    });
    document.addEventListener("keydown", (event) => this.wanted && this.onKey(event));
  }

  button(action) {
    return this.dialog.querySelector(`[data-action="${action}"]`);
  }

  onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const buttons = [...this.dialog.querySelectorAll("[data-keys]")];
    const button = buttons.find(({ dataset }) => dataset.keys.split(" ").includes(event.key));
    if (!this.dialog.open && (event.shiftKey || !STEPS[event.key])) return; // its first sample is on its way
    if (event.shiftKey && PANS[event.key]) this.zoom.pan(...PANS[event.key]);
    else if (STEPS[event.key]) this.step(STEPS[event.key]);
    else if (button) button.click();
    else return;
    event.preventDefault();
  }

  // Presses that come while a sample loads are made up for when it is there.
  step(steps) {
    this.stepsLeft += steps;
    if (this.wanted !== this.drawn || !this.stepsLeft) return;
    const key = this.stepsLeft > 0 ? this.page.next : this.page.previous;
    this.stepsLeft = key ? this.stepsLeft - Math.sign(this.stepsLeft) : 0;
    if (key) goTo({ ...currentView(), ...key }, { replace: true });
  }

  toggleFlag() {
    this.flags.toggle(this.page.sample.split, this.page.sample.id);
    this.showFlag();
  }

  showFlag() {
    this.button("flag").setAttribute("aria-pressed", this.flags.has(this.page.sample.split, this.page.sample.id));
  }

  async show(view) {
    const key = { in: view.in, sample: view.sample };
    const wanted = (this.wanted = view.sample && addressOf({ ...listOf(view), ...key }));
    if (!wanted) return this.hide();
    if (wanted !== this.drawn) {
      const page = await this.source.sample(listOf(view), key).catch((error) => {
        Object.assign(this, { wanted: this.drawn, stepsLeft: 0 });
        throw error;
      });
      if (wanted !== this.wanted) return; // a later address overtook this one
      this.draw(page, isPair(view));
      this.drawn = wanted;
    }
    this.switchLayers(new URLSearchParams(currentView().layers));
    this.step(0);
  }

  // Gives the page that was open, if any.
  hide() {
    if (!this.dialog.open) return null;
    Object.assign(this, { drawn: null, stepsLeft: 0 });
    this.dialog.close();
    moveMessages(document.body);
    return this.page;
  }

  // The address holds only the switches that were moved, so they stay while stepping through samples.
  switchLayers(moved) {
    for (const box of this.dialog.querySelectorAll("input[data-layer]")) {
      box.checked = moved.has(box.dataset.layer) ? moved.get(box.dataset.layer) === "on" : box.defaultChecked;
      for (const layer of this.dialog.querySelectorAll("g[data-layer]")) {
        if (layer.dataset.layer === box.dataset.layer) layer.classList.toggle("off", !box.checked);
      }
    }
  }

  layerSwitch(layer, isOn, ...label) {
    const onchange = ({ target }) => {
      const moved = new URLSearchParams(currentView().layers);
      moved.set(layer.name, target.checked ? "on" : "off");
      goTo({ ...currentView(), layers: String(moved) }, { replace: true });
    };
    return html("label", { class: "answer-line" }, html("input", { type: "checkbox", checked: isOn, "data-layer": layer.name, onchange }), ...label);
  }

  drawStages(sample, answers, truth, layers, isSideBySide) {
    const stage = (own, ...caption) => html("figure", {}, drawScene(sample, [...truth, ...own]), ...caption);
    const count = sample.shown.length;
    const alone = (place) => stage([layers[place], ...layers.slice(count)], html("figcaption", { class: "answer-line" }, answerLine(answers[place])));
    byId("stages").replaceChildren(...(isSideBySide ? sample.shown.map((_, place) => alone(place)) : [stage(layers)]));
    this.zoom = new Zoom([...this.dialog.querySelectorAll(".scene")], sample.size);
    this.target = boundsOf(truth[0]);
    this.button("target").disabled = !this.target;
  }

  drawAnswers(sample, answers, truth, layers) {
    const truthSwitch = (layer) => this.layerSwitch(layer, true, html("span", { class: `swatch ${layer.kind}` }), html("b", {}, layer.name));
    const entry = (answer, place) => {
      const isShown = sample.shown.includes(answer.model);
      const texts = html("details", { open: isShown }, html("summary", {}, answer.prompt ? "Prompt and answer" : "Answer"), answerPanel(answer));
      return html("section", { "data-model": answer.model }, this.layerSwitch(layers[place], isShown, answerLine(answer)), texts);
    };
    byId("layers").replaceChildren(html("section", {}, truth.map(truthSwitch)), ...answers.map(entry));
  }

  draw(page, isPairView) {
    const { sample } = (this.page = page);
    const answers = answersInOrder(sample);
    const truth = truthLayers(sample);
    const layers = answers.map((answer, place) => answerLayer(sample, answer, place));
    byId("detail-title").replaceChildren(...sampleWords(sample).filter(Boolean));
    byId("detail-facts").replaceChildren(...sampleFacts(sample));
    byId("rank").textContent = page.rank == null ? "" : `${formatCount(page.rank + 1)} of ${formatCount(page.held)}`;
    for (const side of ["previous", "next"]) this.button(side).disabled = !page[side];
    this.drawStages(sample, answers, truth, layers, isPairView && page.rank != null);
    this.drawAnswers(sample, answers, truth, layers);
    this.showFlag();
    if (!this.dialog.open) {
      moveMessages(this.dialog);
      this.dialog.showModal();
      byId("detail-title").focus();
    }
    for (const mark of this.dialog.querySelectorAll("mark")) mark.parentNode.scrollTop = mark.offsetTop - 60;
  }
}
