// Zooming and panning, by wheel, drag and pinch. Scenes that stand side by side move together.
import { frameScene } from "./scene.js";

const FEWEST_PIXELS = 16; // across the view, at the closest zoom
const TARGET_MARGIN = 4; // times the target's size

export class Zoom {
  constructor(scenes, size) {
    this.scenes = scenes;
    this.size = size;
    this.pointers = new Map();
    for (const scene of scenes) this.listen(scene);
    this.fit();
  }

  show(factor, centre) {
    this.factor = Math.min(Math.max(factor, 1), Math.max(Math.max(...this.size) / FEWEST_PIXELS, 1));
    const part = this.size.map((length) => length / this.factor);
    this.centre = centre.map((value, axis) => Math.min(Math.max(value, part[axis] / 2), this.size[axis] - part[axis] / 2));
    for (const scene of this.scenes) {
      frameScene(scene, [...this.centre.map((value, axis) => value - part[axis] / 2), ...part]);
      scene.classList.toggle("magnified", this.factor > 2 && Math.max(...part) < 300);
      scene.classList.toggle("zoomed", this.factor > 1);
    }
  }

  fit() {
    this.show(1, [0, 0]);
  }

  // The point `around` stays where it is.
  by(change, around = this.centre) {
    const [before, centre] = [this.factor, this.centre];
    this.show(before * change, centre);
    this.show(this.factor, centre.map((value, axis) => around[axis] + ((value - around[axis]) * before) / this.factor));
  }

  to([x, y, width, height]) {
    const room = Math.min(this.size[0] / Math.max(width, 1), this.size[1] / Math.max(height, 1));
    this.show(Math.max(room / TARGET_MARGIN, Math.min(room / 1.2, 3)), [x + width / 2, y + height / 2]);
  }

  // By shares of the view.
  pan(...shares) {
    this.show(this.factor, this.centre.map((value, axis) => value + (shares[axis] * this.size[axis]) / this.factor));
  }

  listen(scene) {
    const inImage = ({ clientX, clientY }) => {
      const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(scene.getScreenCTM().inverse());
      return [x, y];
    };
    const onWheel = (event) => {
      event.preventDefault();
      this.by(Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002)), inImage(event));
    };
    scene.addEventListener("wheel", onWheel, { passive: false });
    scene.addEventListener("dblclick", (event) => this.by(3, inImage(event)));
    scene.addEventListener("pointerdown", (event) => {
      scene.setPointerCapture(event.pointerId);
      this.pointers.set(event.pointerId, event);
    });
    scene.addEventListener("lostpointercapture", (event) => this.pointers.delete(event.pointerId));
    scene.addEventListener("pointermove", (event) => {
      const last = this.pointers.get(event.pointerId);
      if (!last) return;
      this.pointers.set(event.pointerId, event);
      const other = [...this.pointers.values()].find((pointer) => pointer !== event);
      if (other) {
        const gap = (pointer) => Math.hypot(pointer.clientX - other.clientX, pointer.clientY - other.clientY) || 1;
        this.by(gap(event) / gap(last), inImage(other));
      } else {
        const [from, to] = [inImage(last), inImage(event)];
        this.show(this.factor, this.centre.map((value, axis) => value + from[axis] - to[axis]));
      }
    });
  }
}
