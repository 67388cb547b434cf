// Two numeric fields of every matching entity, as dots.
import { byId, setText } from "./dom.js";
import { plural } from "./format.js";

const MARGIN = { left: 52, right: 16, top: 12, bottom: 26 };
const FRACTION = 65535;

// Its range grows at once, and shrinks only once the points use under half of it.
class Axis {
  #name;

  reset() {
    this.#name = undefined;
  }

  // Works in halves, since the difference of two large numbers can overflow.
  fit({ name, low, high }) {
    const half = high / 2 - low / 2;
    const fits = name === this.#name && low >= this.low && high <= this.high;
    if (fits && half >= (this.high / 2 - this.low / 2) / 2) return;
    const room = Math.max(half / 12, Math.abs(low) * 1e-14) || 1;
    const slack = half === 0 ? Math.max(room, 1) : room;
    this.#name = name;
    this.low = Math.max(low - slack, -Number.MAX_VALUE);
    this.high = Math.min(high + slack, Number.MAX_VALUE);
  }

  // From 0 to 1.
  place(value) {
    return (value / 2 - this.low / 2) / (this.high / 2 - this.low / 2);
  }

  // Round values, at most `most` of them.
  ticks(most) {
    const least = ((this.high / 2 - this.low / 2) / most) * 2;
    const step = [1, 2, 5, 10]
      .map((n) => n * 10 ** Math.floor(Math.log10(least)))
      .find((s) => s >= least);
    const first = Math.ceil(this.low / step);
    return Array.from({ length: most }, (_, i) => (first + i) * step).filter(
      (value) => value <= this.high,
    );
  }
}

function tickLabel(value) {
  const text = String(Number(value.toPrecision(12)));
  return text.length <= 6 ? text : Number(value.toPrecision(3)).toExponential().replace("+", "");
}

function decode(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; ++i) bytes[i] = text.charCodeAt(i);
  return new Uint16Array(bytes.buffer);
}

export class Plot {
  #canvas = document.querySelector("#plot canvas");
  #dots = document.createElement("canvas");
  #x = new Axis();
  #y = new Axis();
  #plot = null;

  constructor() {
    new ResizeObserver(() => this.#draw()).observe(this.#canvas);
  }

  show(plot) {
    this.#plot = plot && { ...plot, points: decode(plot.points) };
    if (plot) {
      this.#x.fit(plot.x);
      this.#y.fit(plot.y);
    } else {
      this.#x.reset();
      this.#y.reset();
    }
    const points = plot && plural(this.#plot.points.length / 2, "point");
    setText(byId("points"), plot?.sampled ? `a sample of ${points}` : (points ?? ""));
    this.#draw();
  }

  #draw() {
    const scale = devicePixelRatio;
    const { clientWidth, clientHeight } = this.#canvas;
    this.#canvas.width = clientWidth * scale;
    this.#canvas.height = clientHeight * scale;
    const width = clientWidth - MARGIN.left - MARGIN.right;
    const height = clientHeight - MARGIN.top - MARGIN.bottom;
    if (!this.#plot || width < 20 || height < 20) return;

    const style = getComputedStyle(this.#canvas);
    const pen = this.#canvas.getContext("2d");
    pen.scale(scale, scale);
    pen.translate(MARGIN.left, MARGIN.top);
    pen.font = `11px ${style.fontFamily}`;
    const tick = (value, line, align, x, y) => {
      pen.fillStyle = style.getPropertyValue("--line");
      pen.fillRect(...line);
      pen.fillStyle = style.getPropertyValue("--dim");
      pen.textAlign = align;
      pen.fillText(tickLabel(value), x, y);
    };
    for (const value of this.#x.ticks(Math.ceil(width / 56) + 1)) {
      const x = Math.round(this.#x.place(value) * width);
      tick(value, [x, 0, 1, height], "center", x, height + 16);
    }
    for (const value of this.#y.ticks(Math.ceil(height / 40) + 1)) {
      const y = Math.round((1 - this.#y.place(value)) * height);
      tick(value, [0, y, width, 1], "right", -8, y + 4);
    }
    this.#drawDots(
      Math.round(width * scale),
      Math.round(height * scale),
      scale,
      style.getPropertyValue("--teal"),
    );
    pen.drawImage(this.#dots, 0, 0, width, height);
  }

  // Writes pixels, since drawing 100,000 shapes would stall the page. Dots that overlap add up.
  #drawDots(width, height, scale, colour) {
    const { x, y, points } = this.#plot;
    const total = points.length / 2;
    const radius = scale * Math.min(Math.max(60 / Math.sqrt(total), 0.5), 3.5);
    const strength = Math.min(
      Math.max((64 * width * height) / (total * (2 * radius) ** 2), 48),
      224,
    );
    const stamp = [];
    for (let reach = Math.ceil(radius), dy = -reach; dy <= reach; ++dy) {
      for (let dx = -reach; dx <= reach; ++dx) {
        const cover = Math.min(radius + 0.5 - Math.hypot(dx, dy), 1);
        if (cover > 0) stamp.push(4 * (dy * width + dx) + 3, Math.round(strength * cover));
      }
    }

    const image = new ImageData(width, height);
    const alpha = image.data;
    const edge = Math.ceil(radius);
    const left = this.#x.place(x.low) * width;
    const across = (this.#x.place(x.high) * width - left) / FRACTION;
    const bottom = (1 - this.#y.place(y.low)) * height;
    const up = ((1 - this.#y.place(y.high)) * height - bottom) / FRACTION;
    for (let i = 0; i < points.length; i += 2) {
      const column = Math.min(
        Math.max(Math.round(left + across * points[i]), edge),
        width - 1 - edge,
      );
      const row = Math.min(
        Math.max(Math.round(bottom + up * points[i + 1]), edge),
        height - 1 - edge,
      );
      const centre = 4 * (row * width + column);
      for (let s = 0; s < stamp.length; s += 2) alpha[centre + stamp[s]] += stamp[s + 1];
    }

    Object.assign(this.#dots, { width, height });
    const pen = this.#dots.getContext("2d");
    pen.putImageData(image, 0, 0);
    pen.globalCompositeOperation = "source-in";
    pen.fillStyle = colour;
    pen.fillRect(0, 0, width, height);
  }
}
