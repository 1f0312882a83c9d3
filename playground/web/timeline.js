// The two runs, one above the other: each one's heading, lanes and sentence, and what a pointer or
// a key does on them.

/** @import { Overview, Row } from "./types.js" */
/** @import { Store } from "./store.js" */

import { ask } from "./client.js";
import { badge, button, byId, fill, html, placeName, prose, visit } from "./dom.js";
import { listen } from "./gestures.js";
import { LINK_LEGEND } from "./link-band.js";
import { clamp, countUpTo, time } from "./numbers.js";
import { Painter, laneOrder } from "./painter.js";
import { KINDS, paintSpan, prepare, readPalette } from "./palette.js";
import { distinctions } from "./scenario.js";

/** A gauge is shown if it ever gets this high, by its unit. @type {Record<string, number>} */
const WORTH_SHOWING = { " B": 2048, "": 6 };

let palette = readPalette();

/** @param {Row} row */
export const isWorthShowing = (row) => Boolean(row.value) || row.is_bound;

/** Moves the cursor from elsewhere on the page, and shows a run's sentence there. @param {Store} store @param {number} at */
export function showTime(store, at, run = 0) {
  store.seek(at);
  visit(byId(`run-${"ab"[run]}`));
}

/** The peak of each gauge over both runs, so that they share a scale. @param {Overview} overview */
function peaks({ runs }) {
  /** @param {number[]} points */
  const highest = (points) =>
    points.reduce((most, it, index) => Math.max(most, it * (index % 2)), 0);
  return runs[0].timeline.gauges.map((_, gauge) =>
    Math.max(...runs.map((run) => highest(run.timeline.gauges[gauge].points))),
  );
}

class RunView {
  /** @type {Painter | undefined} */
  #painter;
  /** @type {number[]} */
  #peaks = [];
  #heading = html("h2");
  #figures = html("dl", { class: "figures" });
  #cursor = html("div", { class: "cursor" });
  #time = html("time");
  #words = html("span");
  #origin = button({ class: "origin", title: "Show the line that ran this step" }, () =>
    visit(byId(`source-${"ab"[this.run]}`)),
  );

  /** @param {Store} store @param {number} run */
  constructor(store, run) {
    this.store = store;
    this.run = run;
    const label = `Timeline of run ${"AB"[run]}. Up and down select a span at the cursor.`;
    this.canvas = html("canvas", { tabindex: 0, role: "application", "aria-label": label });
    this.element = html(
      "section",
      { class: "run", id: `run-${"ab"[run]}` },
      html("div", { class: "heading" }, this.#heading, this.#figures),
      html("div", { class: "lanes" }, this.canvas, this.#cursor),
      html("p", { class: "sentence" }, this.#time, this.#words, this.#origin),
    );
    store.on(["overview"], () => this.#describe());
    store.on(["view", "selection"], () => this.paint());
    store.on(["cursor"], () => this.#placeCursor());
    store.on(["states"], () => {
      const { since, sentence, origin } = store.states[run];
      fill(this.#time, time(since));
      fill(this.#words, ...prose(sentence));
      fill(this.#origin, origin && placeName(origin.place));
      this.#origin.hidden = !origin?.is_current;
    });
    this.#listen();
  }

  get #timeline() {
    return this.store.overview.runs[this.run].timeline;
  }

  #describe() {
    const { store, run } = this;
    const names = distinctions(store.catalog, store.scenario, run).map(([label, value]) =>
      html("span", {}, html("small", {}, label), ` ${value}`),
    );
    fill(
      this.#heading,
      badge(run),
      ...names,
      !names.length && html("small", {}, "the same settings"),
    );
    const rows = store.overview.runs.map((each) => each.rows);
    const figures = rows[run].filter(
      ({ label }, index) =>
        store.lesson.headlines.includes(label) && rows.some((each) => isWorthShowing(each[index])),
    );
    fill(
      this.#figures,
      ...figures.map(({ label, text, is_bound }) =>
        html(
          "div",
          { title: is_bound && byId("bounds").textContent },
          html("dt", {}, label),
          html("dd", {}, text),
        ),
      ),
    );
    this.#peaks = peaks(store.overview);
  }

  paint() {
    const { overview, view, selection } = this.store;
    if (!overview) return;
    const gauges = this.#timeline.gauges
      .map((gauge, index) => ({ gauge, peak: this.#peaks[index] }))
      .filter(({ gauge, peak }) => peak >= WORTH_SHOWING[gauge.unit]);
    const marks = overview.scenario.interventions.map((it) => ({ at: it.at_ns, sign: it.action }));
    const difference = overview.first_difference;
    this.#painter = new Painter(this.canvas, palette, this.#timeline, gauges, view);
    this.#painter.paint(
      difference === null ? marks : [{ at: difference, sign: "≠" }, ...marks],
      selection?.run === this.run ? selection : null,
    );
    this.#placeCursor();
  }

  #placeCursor() {
    const { cursor, view } = this.store;
    this.#cursor.hidden = cursor < view.start || cursor > view.end;
    this.#cursor.style.transform = `translateX(${this.#painter?.x(cursor)}px)`;
  }

  /** The span of a lane at a time. @param {number} lane @param {number} at */
  #spanAt(lane, at) {
    const spans = this.#timeline.lanes[lane]?.spans ?? [];
    const span = countUpTo(spans, at, 4) - 1;
    return spans[span * 4 + 1] >= at ? { run: this.run, lane, span } : null;
  }

  #listen() {
    const { canvas, store } = this;
    const painter = () => /** @type {Painter} */ (this.#painter);
    listen(store, canvas, painter, (y, x) => {
      const lane = painter().laneAt(y);
      const span = painter().spanAt(lane, x);
      if (span < 0) return store.select(null);
      const [start, end] = this.#timeline.lanes[lane].spans.slice(span * 4, span * 4 + 2);
      store.seek(clamp(store.cursor, start, end));
      store.select({ run: this.run, lane, span });
    });

    canvas.addEventListener("keydown", (event) => {
      if (event.key === "Escape") store.select(null);
      if (event.key !== "ArrowDown" && event.key !== "ArrowUp") return;
      event.preventDefault();
      const spans = laneOrder(this.#timeline).flatMap(
        (lane) => this.#spanAt(lane, store.cursor) ?? [],
      );
      if (event.key === "ArrowUp") spans.reverse();
      const { selection } = store;
      const place = spans.findIndex(
        (it) => it.run === selection?.run && it.lane === selection.lane,
      );
      store.select(spans[(place + 1) % spans.length] ?? null);
    });
  }
}

/** @param {Store} store */
function drawLegend({ overview }) {
  const used = overview?.runs.flatMap((run) => run.timeline.labels.map(([kind]) => kind)) ?? [];
  const entries = KINDS.filter(({ kind }) => used.includes(kind)).map(({ kind, name }) => {
    const swatch = html("canvas");
    paintSpan(prepare(swatch, 20, 13), palette, kind, [0, 0, 20, 13]);
    return html("li", {}, swatch, name);
  });
  const hasLinks = overview?.runs.some((run) => run.timeline.links?.length);
  const hasFaults = overview?.runs.some((run) => run.timeline.faults.length > 0);
  fill(
    byId("legend"),
    ...entries,
    html("li", {}, html("b", {}, "↘"), "wakeup"),
    ...(hasLinks ? LINK_LEGEND : []).map(([name, sign]) =>
      html("li", {}, html("b", { class: `sign ${sign}` }), name),
    ),
    hasFaults && html("li", {}, html("b", { class: "errno" }, "▼"), "injected fault"),
  );
}

/** @param {Store} store */
async function showDetail(store) {
  const { selection } = store;
  const detail = selection && (await ask("detail", selection));
  if (selection !== store.selection) return;
  if (!selection || !detail) return fill(byId("detail"));
  const { title, timing, sentence } = detail;
  const words = html("span", {}, ...prose(sentence));
  fill(
    byId("detail"),
    badge(selection.run),
    html("b", {}, title),
    html("small", {}, timing),
    words,
  );
}

/** @param {Store} store */
export function mountTimelines(store) {
  const views = [0, 1].map((run) => new RunView(store, run));
  const paint = () => views.forEach((view) => view.paint());
  fill(byId("runs"), ...views.map((view) => view.element));
  store.on(["overview"], () => drawLegend(store));
  store.on(["selection"], () => showDetail(store));

  let width = 0;
  new ResizeObserver(([{ contentRect }]) => {
    if (width !== contentRect.width) paint();
    width = contentRect.width;
  }).observe(byId("runs"));
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
    palette = readPalette();
    drawLegend(store);
    paint();
  });
}
