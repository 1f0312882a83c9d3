// Moving the cursor and the zoom: buttons, the scrubber, playing, and their keys.

/** @import { Store } from "./store.js" */

import { byId, inputById, onClick } from "./dom.js";
import { countUpTo, time } from "./numbers.js";

const reducedMotion = matchMedia("(prefers-reduced-motion: reduce)");

/**
 * The nearest stop of either run after `from`, or before it.
 * @param {Store} store
 * @param {"stops" | "turns"} list
 * @param {1 | -1} direction
 */
function neighbour(store, list, direction, from = store.cursor) {
  const lists = store.overview.runs.map((run) => run.timeline[list]);
  return direction > 0
    ? Math.min(...lists.map((times) => times[countUpTo(times, from)] ?? store.end))
    : Math.max(...lists.map((times) => times[countUpTo(times, from - 1) - 1] ?? 0));
}

/** What a screen reader last heard of each run. @type {string[]} */
let heard = [];

/** Tells a screen reader what is new in either run. @param {Store} store */
function announce({ states }) {
  const now = states.map(
    ({ since, sentence }, run) =>
      `${"AB"[run]}, at ${time(since)}: ${sentence.replaceAll("`", "")}`,
  );
  const news = now.filter((words, run) => words !== heard[run]);
  heard = now;
  if (news.length > 0) byId("announcer").textContent = news.join(" ");
}

/** Plays stop by stop, so that a busy microsecond gets more time than an idle millisecond. */
class Player {
  #frame = 0;

  /** @param {Store} store */
  constructor(store) {
    this.store = store;
  }

  get isPlaying() {
    return this.#frame !== 0;
  }

  toggle() {
    if (this.isPlaying) return this.pause();
    const { store } = this;
    if (store.cursor === store.end) store.seek(0);
    let [from, progress, last] = [store.cursor, 0, performance.now()];
    let expected = from;
    const advance = () => {
      // Something else has moved the cursor.
      if (store.cursor !== expected) return this.pause();
      const now = performance.now();
      progress += (Math.min(now - last, 100) / 1000) * Number(inputById("speed").value);
      last = now;
      for (; progress >= 1; progress -= 1) from = neighbour(store, "stops", 1, from);
      const glide = reducedMotion.matches ? 0 : progress;
      expected = Math.floor(from + (neighbour(store, "stops", 1, from) - from) * glide);
      if (expected !== store.cursor) store.seek(expected);
      if (from === store.end) return this.pause();
      this.#frame = requestAnimationFrame(advance);
    };
    this.#frame = requestAnimationFrame(advance);
    byId("play").textContent = "Pause";
  }

  pause() {
    cancelAnimationFrame(this.#frame);
    this.#frame = 0;
    byId("play").textContent = "Play";
    announce(this.store);
  }
}

/** The element that has the focus only because it was clicked. @type {Element | null} */
let clicked = null;

/**
 * Whether the focused element has its own use for a key. A control keeps Space and its letters
 * only for a user who has come to it by keyboard. The step keys are for all but a number.
 * @param {KeyboardEvent} event
 */
function isClaimed({ target, key, ctrlKey, metaKey, altKey }) {
  if (ctrlKey || metaKey || altKey || !(target instanceof Element)) return true;
  if (target.matches("input[type=number]")) return true;
  if (target === clicked || key.startsWith("Arrow")) return false;
  if (key === " ") return target.matches("button, summary, select, pre, [type=checkbox]");
  return target.matches("select");
}

/** @param {Store} store */
export function mountTransport(store) {
  const [player, scrub] = [new Player(store), inputById("scrub")];
  /** Each action, with its button and its keys. @type {[string, string[], () => void][]} */
  const actions = [
    ["play", [" "], () => player.toggle()],
    ["back", ["ArrowLeft"], () => store.seek(neighbour(store, "stops", -1))],
    ["forward", ["ArrowRight"], () => store.seek(neighbour(store, "stops", 1))],
    ["turn-back", ["Shift+ArrowLeft"], () => store.seek(neighbour(store, "turns", -1))],
    ["turn", ["Shift+ArrowRight"], () => store.seek(neighbour(store, "turns", 1))],
    ["difference", ["d", "D"], () => store.seek(store.overview.first_difference ?? store.cursor)],
    ["zoom-in", ["+", "="], () => store.zoom(2)],
    ["zoom-out", ["-"], () => store.zoom(1 / 2)],
    ["pan-back", ["["], () => store.pan(-1 / 4)],
    ["pan-forward", ["]"], () => store.pan(1 / 4)],
    ["zoom-fit", ["0"], () => store.show(0, store.end)],
  ];
  for (const [id, , action] of actions) onClick(id, action);
  let isByPointer = false;
  addEventListener("pointerdown", () => (isByPointer = true), true);
  addEventListener("pointerup", () => (clicked = document.activeElement), true);
  addEventListener("focusin", () => (clicked = isByPointer ? document.activeElement : null));
  addEventListener("keydown", (event) => {
    if (event.key === "Tab") isByPointer = false;
    const key = event.shiftKey && event.key.startsWith("Arrow") ? `Shift+${event.key}` : event.key;
    const action = actions.find(([, keys]) => keys.includes(key))?.[2];
    if (!action || !byId("runs").checkVisibility() || isClaimed(event)) return;
    event.preventDefault();
    action();
  });
  scrub.addEventListener("input", () => store.seek(scrub.valueAsNumber));

  store.on(["overview"], () => {
    const isSame = store.overview.first_difference === null;
    player.pause();
    scrub.max = String(store.end);
    // As wide as its longest time, so that the scrubber stays where it is.
    byId("time").style.width = `${Math.max(9, time(store.end - 100).length)}ch`;
    byId("difference").toggleAttribute("disabled", isSame);
    byId("difference").textContent = isSame ? "= No difference" : "≠ First difference";
  });
  store.on(["states"], () => player.isPlaying || announce(store));
  store.on(["cursor"], () => {
    scrub.value = String(store.cursor);
    scrub.ariaValueText = byId("time").textContent = time(store.cursor);
  });
  store.on(["view"], () => {
    const { start, end } = store.view;
    const marker = byId("window");
    marker.hidden = !store.isZoomed;
    byId("pan-back").ariaDisabled = String(start === 0);
    byId("pan-forward").ariaDisabled = String(end === store.end);
    marker.style.left = `${(100 * start) / store.end}%`;
    marker.style.width = `${(100 * (end - start)) / store.end}%`;
  });
}
