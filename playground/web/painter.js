// Draws one run's lanes on a canvas. The cursor is not drawn here, so a scrub repaints nothing.

/** @import { Gauge, Timeline, View } from "./types.js" */
/** @import { Palette } from "./palette.js" */
/** @typedef {{top: number, height: number}} Band */

import { blocks, captions } from "./blocks.js";
import { paintLink } from "./link-band.js";
import { clamp, countUpTo, grouped, roundStep, time } from "./numbers.js";
import { KINDS, paintSpan, prepare } from "./palette.js";

export const AXIS_HEIGHT = 20;
/** A name needs this much height, and every thread has room for its own. */
const NAME_HEIGHT = 12;
const GAUGE_HEIGHT = 32;
/** Neighbours of one kind that are narrower than this are drawn as one. */
const NARROW_PIXELS = 7;
/** How wide a span of these kinds is drawn at the least. Others are 1 px. @type {Record<string, number>} */
const LEAST_PIXELS = { unanswered: 10, message: 2 };
const PLACES = Object.fromEntries(KINDS.map(({ kind }, place) => [kind, place]));
/** More arrows than one for each so many pixels would hide the lanes. */
const PIXELS_PER_ARROW = 12;

/** The lanes from top to bottom: the clients, and then the threads. @param {Timeline} timeline */
export function laneOrder({ lanes }) {
  const rank = (/** @type {number} */ lane) => lanes[lane].client ?? lanes.length;
  return [...lanes.keys()].sort((a, b) => rank(a) - rank(b));
}

export class Painter {
  /**
   * Clears the canvas, and lays the lanes out.
   * @param {HTMLCanvasElement} canvas
   * @param {Palette} palette
   * @param {Timeline} timeline
   * @param {{gauge: Gauge, peak: number}[]} gauges
   * @param {View} view
   */
  constructor(canvas, palette, timeline, gauges, view) {
    this.palette = palette;
    this.timeline = timeline;
    this.gauges = gauges;
    this.view = view;
    this.left = canvas.clientWidth < 520 ? 74 : 88;
    this.width = Math.max(1, canvas.clientWidth - this.left - 2);

    const clients = timeline.lanes.filter((lane) => lane.client !== null).length;
    const clientHeight = clamp(Math.floor(90 / clients), 3, 17);
    const threadHeight = clamp(
      Math.floor(150 / (timeline.lanes.length - clients)),
      NAME_HEIGHT,
      34,
    );
    /** By the lane's number. @type {Band[]} */
    this.bands = [];
    /** Each lies between the clients and the threads. */
    this.links = (timeline.links ?? []).map((link, _, all) => ({
      link,
      top: 0,
      height: clamp(Math.floor(96 / all.length), 4, 28),
    }));
    this.bottom = AXIS_HEIGHT + 2;
    for (const lane of laneOrder(timeline)) {
      for (const band of lane === 0 ? this.links : []) {
        band.top = this.bottom + 2;
        this.bottom += band.height;
      }
      if (lane === 0 && clients > 0) this.bottom += 5;
      const height = timeline.lanes[lane].client === null ? threadHeight : clientHeight;
      this.bands[lane] = { top: this.bottom, height };
      this.bottom += height;
    }
    this.height = this.bottom + gauges.length * GAUGE_HEIGHT + 2;
    canvas.style.height = `${this.height}px`;
    this.context = prepare(canvas, canvas.clientWidth, this.height);
    this.context.font = `11px ${palette.colour("mono")}`;
    this.context.textBaseline = "middle";
  }

  /** @param {number} at */
  x(at) {
    return this.left + ((at - this.view.start) / (this.view.end - this.view.start)) * this.width;
  }

  /** @param {number} x */
  timeAt(x) {
    const share = clamp((x - this.left) / this.width, 0, 1);
    return this.view.start + share * (this.view.end - this.view.start);
  }

  /** The lane at a height, or -1. @param {number} y */
  laneAt(y) {
    return this.bands.findIndex(({ top, height }) => y >= top && y < top + height);
  }

  /** The span of a lane that is drawn at `x`, or -1. @param {number} lane @param {number} x */
  spanAt(lane, x) {
    const spans = this.timeline.lanes[lane]?.spans ?? [];
    const last = countUpTo(spans, this.timeAt(x + 0.5), 4) - 1;
    const exact = countUpTo(spans, this.timeAt(x), 4) - 1;
    if (spans[exact * 4 + 1] >= this.timeAt(x)) return exact;
    if (last < 0) return -1;
    const least = LEAST_PIXELS[this.timeline.labels[spans[last * 4 + 2]][0]] ?? 1;
    return x <= this.x(spans[last * 4]) + least ? last : -1;
  }

  /** @param {{at: number, sign: string}[]} marks @param {{lane: number, span: number} | null} selected */
  paint(marks, selected) {
    const { context, timeline } = this;
    this.#names();
    context.beginPath();
    context.rect(this.left - 1, 0, this.width + 2, this.height);
    context.clip();
    this.#axis(marks.map(({ at }) => this.x(at)));
    timeline.lanes.forEach((_, lane) => this.#lane(lane));
    for (const band of this.links) paintLink(this, band.link, band);
    this.gauges.forEach(({ gauge, peak }, place) => this.#gauge(gauge, peak, place));
    this.#arrows();
    this.#faults();
    for (const { at, sign } of marks) this.#mark(this.x(at), sign);
    if (selected) {
      const [start, end] = timeline.lanes[selected.lane].spans.slice(
        selected.span * 4,
        selected.span * 4 + 2,
      );
      const [x, y, width, height] = this.#box(selected.lane, start, end);
      context.strokeStyle = this.palette.colour("text");
      context.lineWidth = 2;
      const kind = timeline.labels[timeline.lanes[selected.lane].spans[selected.span * 4 + 2]][0];
      context.strokeRect(x - 1, y - 1, Math.max(width, LEAST_PIXELS[kind] ?? 1) + 2, height + 2);
    }
  }

  /** @param {string} text @param {number} x @param {number} y @param {string} colour */
  #text(text, x, y, colour) {
    this.context.fillStyle = this.palette.colour(colour);
    this.context.fillText(text, x, y + 0.5);
  }

  #names() {
    // Thin lanes of clients are named where there is room, and never at a thread's expense.
    let free = 0;
    for (const lane of laneOrder(this.timeline)) {
      const [{ top, height }, { name, client }] = [this.bands[lane], this.timeline.lanes[lane]];
      const middle = top + height / 2;
      if (client !== null && middle < free) continue;
      if (client !== null && middle + NAME_HEIGHT / 2 > (this.links[0] ?? this.bands[0]).top)
        continue;
      free = middle + NAME_HEIGHT;
      this.#text(name, 0, middle, client === null ? "text" : "muted");
    }
    for (const { link, top, height } of this.links) {
      const middle = top + height / 2;
      if (middle - NAME_HEIGHT / 2 < this.links[0].top) continue;
      if (middle + NAME_HEIGHT / 2 > this.bands[0].top) continue;
      if (link.client % Math.ceil(NAME_HEIGHT / height) > 0) continue;
      this.#text(`link ${link.client}`, 0, middle, "muted");
    }
    this.gauges.forEach(({ gauge }, place) => {
      this.#text(gauge.name, 0, this.bottom + (place + 0.55) * GAUGE_HEIGHT, "muted");
    });
  }

  /** @param {number[]} taken Where marks are, which a label must keep clear of. */
  #axis(taken) {
    const { start, end } = this.view;
    const step = roundStep(((end - start) * 84) / this.width);
    for (let at = Math.ceil(start / step) * step; at <= end; at += step) {
      const [x, label] = [Math.round(this.x(at)), time(at, step)];
      this.context.fillStyle = this.palette.colour("grid");
      this.context.fillRect(x, 3, 1, this.height);
      const right = x + 4 + this.context.measureText(label).width;
      const fits =
        right <= this.left + this.width && !taken.some((it) => it > x - 8 && it < right + 10);
      if (fits) this.#text(label, x + 4, 8, "muted");
    }
  }

  /**
   * @param {number} lane @param {number} start @param {number} end
   * @returns {[number, number, number, number]}
   */
  #box(lane, start, end) {
    const { top, height } = this.bands[lane];
    const margin = height > 20 ? 3 : height > 5 ? 1.5 : 0.5;
    const x = Math.max(this.x(start), this.left - 12);
    const width = Math.min(this.x(end), this.left + this.width + 12) - x;
    return [x, top + margin, width, height - 2 * margin];
  }

  /** Blocks narrower than a pixel are summed by kind, and drawn as one column. @param {number} lane */
  #lane(lane) {
    const { timeline, view } = this;
    const shares = new Float32Array((this.width + 1) * KINDS.length);
    const scale = this.width / (view.end - view.start);
    const wide = [];
    for (const block of blocks(timeline, lane, view, NARROW_PIXELS / scale)) {
      const width = (block.end - block.start) * scale;
      const column = Math.floor((block.start - view.start) * scale);
      if (width >= 1 || block.kind in LEAST_PIXELS) wide.push(block);
      else if (column >= 0) shares[column * KINDS.length + PLACES[block.kind]] += width;
    }
    this.#columns(lane, shares);
    for (const block of wide) {
      const box = this.#box(lane, block.start, block.end);
      box[2] = Math.max(box[2], LEAST_PIXELS[block.kind] ?? 1);
      paintSpan(this.context, this.palette, block.kind, box);
      if (box[2] > 12 && box[3] >= 10)
        this.#label(captions(timeline, lane, block), block.kind, box);
    }
  }

  /** @param {number} lane @param {Float32Array} shares */
  #columns(lane, shares) {
    const [, y, , height] = this.#box(lane, 0, 0);
    for (let column = 0; column <= this.width; column += 1) {
      // The first kind is idle, which is left empty.
      const busy = shares.subarray(column * KINDS.length + 1, (column + 1) * KINDS.length);
      const total = busy.reduce((sum, share) => sum + share, 0);
      let bottom = y + height;
      busy.forEach((share, kind) => {
        if (share === 0) return;
        const tall = (share / total) * clamp(total, 0.4, 1) * height;
        bottom -= tall;
        this.context.fillStyle = this.palette.paints[KINDS[kind + 1].kind].edge;
        this.context.fillRect(this.left + column, bottom, 1, tall);
      });
    }
  }

  /** Writes the first of `texts` that fits. @param {string[]} texts @param {string} kind @param {number[]} box */
  #label(texts, kind, [x, y, width, height]) {
    const { context } = this;
    const from = Math.max(x, this.left);
    const room = Math.min(x + width, this.left + this.width) - from;
    const text = texts.find((each) => context.measureText(each).width + 6 <= room);
    if (!text) return;
    const length = context.measureText(text).width;
    const left = from + (room - length) / 2;
    const tall = Math.min(height - 2, 14);
    context.fillStyle = this.palette.colour(kind);
    context.fillRect(left - 2, y + (height - tall) / 2, length + 4, tall);
    this.#text(text, left, y + height / 2, kind === "idle" ? "muted" : "text");
  }

  /**
   * Draws a level that changes. Each column has the highest within it, and the highest of all is returned.
   * @param {number[]} points @param {number} peak @param {number} base @param {number} tall
   * @param {[edge: string, fill: string]} colours
   */
  area(points, peak, base, tall, [edge, fill]) {
    const { context } = this;
    const outline = new Path2D(`M${this.left} ${base}`);
    let [next, highest] = [countUpTo(points, this.view.start, 2) * 2, 0];
    for (let x = this.left; x < this.left + this.width; x += 1) {
      let level = points[next - 1] ?? 0;
      for (const until = this.timeAt(x + 1); points[next] <= until; next += 2) {
        level = Math.max(level, points[next + 1]);
      }
      highest = Math.max(highest, level);
      const y = base - (level / peak) * tall;
      outline.lineTo(x, y);
      outline.lineTo(x + 1, y);
    }
    context.strokeStyle = this.palette.colour(edge);
    context.stroke(outline);
    outline.lineTo(this.left + this.width, base);
    context.fillStyle = this.palette.colour(fill);
    context.fill(outline);
    return highest;
  }

  /** @param {Gauge} gauge @param {number} peak @param {number} place */
  #gauge({ points, unit }, peak, place) {
    const { context } = this;
    const base = this.bottom + (place + 1) * GAUGE_HEIGHT;
    const own = this.area(points, peak, base, GAUGE_HEIGHT - 5, ["muted", "gauge"]);
    const label = `peak ${grouped(own)}${unit}`;
    this.#text(
      label,
      this.left + this.width - context.measureText(label).width - 4,
      base - 9,
      "text",
    );
  }

  #arrows() {
    const { context, timeline, view } = this;
    const { arrows } = timeline;
    const shown = [];
    for (let index = 0; index < arrows.length; index += 4) {
      if (arrows[index + 3] >= view.start && arrows[index + 1] <= view.end) shown.push(index);
    }
    if (shown.length > this.width / PIXELS_PER_ARROW) return;
    for (const index of shown) {
      const [from, sent, to, woken] = arrows.slice(index, index + 4);
      const [source, target] = [this.bands[from], this.bands[to]];
      const [x0, y0, x1] = [this.x(sent), source.top + source.height / 2, this.x(woken)];
      const y1 = target.top + (source.top < target.top ? 3 : target.height - 3);
      const angle = Math.atan2(y1 - y0, x1 - x0);
      const colour = this.palette.colour(timeline.lanes[from].client === null ? "text" : "faint");
      context.strokeStyle = context.fillStyle = colour;
      context.stroke(new Path2D(`M${x0} ${y0}L${x1} ${y1}`));
      const barbs = [-0.45, 0.45].map(
        (turn) => `L${x1 - 6 * Math.cos(angle + turn)} ${y1 - 6 * Math.sin(angle + turn)}`,
      );
      context.fill(new Path2D(`M${x1} ${y1}${barbs.join("")}z`));
    }
  }

  /** A wedge over the thread that met each fault, or under the axis for one of the network's. */
  #faults() {
    const wedges = new Path2D();
    for (const { stops, threads } of this.timeline.faults) {
      stops.forEach((at, index) => {
        if (at < this.view.start || at > this.view.end) return;
        const [x, y] = [this.x(at), this.bands[threads[index] ?? -1]?.top ?? AXIS_HEIGHT];
        wedges.moveTo(x - 4, y - 3);
        wedges.lineTo(x + 4, y - 3);
        wedges.lineTo(x, y + 5);
      });
    }
    this.context.fillStyle = this.palette.colour("danger");
    this.context.fill(wedges);
  }

  /** @param {number} x @param {string} sign */
  #mark(x, sign) {
    const { context } = this;
    context.strokeStyle = context.fillStyle = this.palette.colour("mark");
    context.setLineDash([3, 3]);
    context.stroke(new Path2D(`M${x} 14V${this.height}`));
    context.setLineDash([]);
    const width = context.measureText(sign).width + 8;
    context.beginPath();
    const left = Math.abs(x - this.left) < width / 2 ? this.left : x - width / 2;
    context.roundRect(left, 1, width, 14, 4);
    context.fill();
    this.#text(sign, left + 4, 8, "card");
  }
}
