// A recording of a real server or of a failed simulation, in the runs' own timeline. This module
// and its reader are fetched when one is opened.

/** @import { Item, RecordingOverview } from "./types.js" */
/** @typedef {import("./client.js").Ask<typeof import("./reader-worker.js").calls>} Ask */

import { connect } from "./client.js";
import { button, byId, fill, html, reveal } from "./dom.js";
import { listen } from "./gestures.js";
import { grouped, time } from "./numbers.js";
import { Painter } from "./painter.js";
import { paintSpan, prepare, readPalette } from "./palette.js";
import { Viewport } from "./viewport.js";

const LEGEND = {
  idle: "waiting",
  io: "I/O",
  tasks: "tasks",
  timers: "timers",
  overhead: "between callbacks, or not running",
};
const HINT =
  "Click a span for its details and its connection. Zoom with Ctrl and the wheel, or pinch. Then " +
  "pan with Shift and the wheel, or drag the time axis. Up and down select a thread at the cursor.";

class RecordingView extends Viewport {
  /** @type {Painter | undefined} */
  #painter;
  #isDrawing = false;
  #lane = -1;
  #palette = readPalette();
  #canvas = html("canvas", { tabindex: 0, role: "application", "aria-label": `Timeline. ${HINT}` });
  #line = html("div", { class: "cursor" });
  #sentence = html("p", { class: "sentence", "aria-live": "polite" }, "Nothing is selected.");
  #history = html("div", { id: "history" });

  /** @param {Ask} ask @param {RecordingOverview} overview */
  constructor(ask, overview) {
    super();
    this.ask = ask;
    this.overview = overview;
    this.show(0, this.end);
    this.on(["view"], () => this.#draw());
    this.on(["cursor"], () => this.#placeCursor());
    const painter = () => /** @type {Painter} */ (this.#painter);
    listen(this, this.#canvas, painter, (y) => this.#pick(painter().laneAt(y)));
    this.#canvas.addEventListener("keydown", (event) => {
      const lanes = painter().bands.length;
      /** @type {Record<string, () => unknown>} */
      const actions = {
        ArrowDown: () => this.#pick((this.#lane + 1) % lanes),
        ArrowUp: () => this.#pick((Math.max(0, this.#lane) + lanes - 1) % lanes),
        ArrowLeft: () => this.seek(this.cursor - this.viewLength / 100),
        ArrowRight: () => this.seek(this.cursor + this.viewLength / 100),
      };
      if (!(event.key in actions)) return;
      event.preventDefault();
      actions[event.key]();
    });
    new ResizeObserver(() => this.#draw()).observe(this.#sentence);
  }

  get end() {
    return Math.max(1, this.overview.length);
  }

  /** One question at a time, so that a fast pan builds no backlog. */
  async #draw() {
    if (this.#isDrawing) return;
    this.#isDrawing = true;
    const faults = this.overview.lists.find(({ id }) => id === "injected")?.items ?? [];
    const marks = {
      name: "",
      stops: faults.map((it) => it.at),
      threads: faults.map((it) => it.lane),
    };
    for (let view; view !== this.view;) {
      view = this.view;
      // Columns of a whole pixel would beat against the pixels, and show a pattern that is not there.
      const lanes = await this.ask("window", { ...view, columns: 4 * this.#canvas.clientWidth });
      const timeline = { ...lanes, arrows: [], gauges: [], stops: [], turns: [], faults: [marks] };
      this.#painter = new Painter(this.#canvas, this.#palette, timeline, [], view);
      this.#painter.paint([], null);
      this.#placeCursor();
    }
    this.#isDrawing = false;
  }

  #placeCursor() {
    this.#line.hidden = this.cursor < this.view.start || this.cursor > this.view.end;
    this.#line.style.transform = `translateX(${this.#painter?.x(this.cursor)}px)`;
  }

  /** @param {number} lane */
  async #pick(lane) {
    this.#lane = lane;
    const span = lane < 0 ? null : await this.ask("span", { lane, at: this.cursor });
    await this.#describe(span);
  }

  /** @param {Item | null} item */
  async #describe(item) {
    fill(this.#sentence, item?.text ?? "Nothing is recorded there.");
    if (!item || item.descriptor === null) return fill(this.#history);
    const [events, total] = await this.ask("history", { descriptor: item.descriptor, at: item.at });
    const part = events.length < total ? `the nearest ${events.length} of ` : "";
    const rows = events.map(({ at, text }) =>
      html(
        "li",
        {},
        button({}, () => this.#goTo(at), html("time", {}, time(at)), ` ${text}`),
      ),
    );
    const list = html("ol", {}, ...rows);
    const title = `The connection on fd ${item.descriptor}`;
    fill(
      this.#history,
      html("h2", {}, title, html("small", {}, `${part}${grouped(total)} events`)),
      list,
    );
    const nearest = rows[events.findIndex(({ at }) => at >= item.at)];
    nearest?.setAttribute("aria-current", "true");
    list.scrollTop = (nearest?.offsetTop ?? 0) - list.clientHeight / 2;
  }

  /** @param {number} at */
  #goTo(at) {
    this.seek(at);
    reveal(this.#sentence);
    reveal(this.#canvas);
  }

  /** @param {RecordingOverview["lists"][number]} list */
  #list({ id, title, remark, items }) {
    const rows = items.map((item) => {
      const jump = () => {
        const length = this.allowedLength(3 * item.length || this.viewLength);
        this.show(item.at + (item.length - length) / 2, length);
        this.#goTo(item.at);
        this.#describe(item);
      };
      return html("li", {}, button({}, jump, item.text));
    });
    const words = rows.length === 0 ? "None found." : remark;
    const note = words !== null && html("small", {}, words);
    return html("div", { id }, html("h2", {}, title), note, html("ol", {}, ...rows));
  }

  parts() {
    const { headline, remarks, counts, lists } = this.overview;
    /** @type {[string, string, () => void][]} */
    const controls = [
      ["−", "Zoom out", () => this.zoom(1 / 2)],
      ["+", "Zoom in", () => this.zoom(2)],
      ["‹", "Pan to earlier", () => this.pan(-1 / 4)],
      ["›", "Pan to later", () => this.pan(1 / 4)],
      ["Fit", "Show the whole recording", () => this.show(0, this.end)],
    ];
    const buttons = controls.map(([sign, title, action]) =>
      button({ title, "aria-label": title }, action, sign),
    );
    const legend = Object.entries(LEGEND).map(([kind, name]) => {
      const swatch = html("canvas");
      paintSpan(prepare(swatch, 20, 13), this.#palette, kind, [0, 0, 20, 13]);
      return html("li", {}, swatch, name);
    });
    const rows = counts.map(([label, total]) =>
      html("tr", {}, html("th", { scope: "row" }, label), html("td", {}, total)),
    );
    return [
      html("p", { class: "headline" }, headline),
      ...remarks.map((remark) => html("p", { class: "remark" }, remark)),
      html(
        "div",
        { class: "card" },
        html("div", { class: "buttons" }, ...buttons),
        html("div", { class: "lanes" }, this.#canvas, this.#line),
        this.#sentence,
        html("ul", { class: "legend" }, ...legend),
        html("small", {}, HINT),
        this.#history,
      ),
      html(
        "div",
        { class: "card pair" },
        ...lists.map((list) => this.#list(list)),
        html("div", {}, html("h2", {}, "Counts"), html("table", { id: "counts" }, ...rows)),
      ),
    ];
  }
}

/** The reader of the recording that is shown. @type {Worker | undefined} */
let shown;

export function closeRecording() {
  shown?.terminate();
  document.body.classList.remove("shows-recording");
  fill(byId("recording"));
}

/** Rejects with a `Problem` if the file is refused, and the page then keeps what it had. @param {File} file */
export async function openRecording(file) {
  const worker = new Worker(new URL("reader-worker.js", import.meta.url), { type: "module" });
  const bar = html("progress", { "aria-label": "Read so far" });
  const status = html("p", { id: "reading", role: "status" }, `Reading ${file.name} `, bar);
  /** @type {Ask} */
  const ask = connect(worker, (share) => (bar.value = share));
  byId("running").before(status);
  try {
    const view = new RecordingView(ask, await ask("open", file));
    closeRecording();
    shown = worker;
    const title = html("h1", { tabindex: -1 }, file.name);
    const heading = html("div", { class: "buttons" }, title, button({}, closeRecording, "Close"));
    fill(byId("recording"), heading, ...view.parts());
    document.body.classList.add("shows-recording");
    title.focus();
  } catch (problem) {
    worker.terminate();
    throw problem;
  } finally {
    status.remove();
  }
}

// A lesson takes a recording's place.
byId("lessons").addEventListener("click", closeRecording);
document.head.append(html("link", { rel: "stylesheet", href: "recording.css" }));
