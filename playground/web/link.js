// Keeps the address and the page the same. The fragment is `lesson=ID`, or `scenario=JSON&at=NS`
// with `&from=NS&to=NS` while it is zoomed in.

/** @import { Store } from "./store.js" */

import { compact } from "./scenario.js";
import { encode } from "./store.js";

/** Browsers limit how often the address may change. */
const SETTLE_MS = 150;

/** The address of what is shown. @param {Store} store */
export function linkTo(store) {
  const scenario = JSON.stringify(compact(store.catalog, store.scenario));
  const fields = new URLSearchParams({ scenario, at: String(store.cursor) });
  if (store.isZoomed) {
    fields.set("from", String(store.view.start));
    fields.set("to", String(store.view.end));
  }
  return new URL(`#${fields}`, location.href);
}

/** What a sentence may put after a link, and half of an escape where a link was cut. */
const TAIL = /(?:[.,;:!?)\]>'"]|%22|%27|%3E|%20|%[\da-f]?)+$/i;

/**
 * Resolves to false, with a problem reported, if the address is refused.
 * @param {Store} store
 * @param {string} address
 */
async function openAddress(store, address) {
  const fragment = new URL(address).hash.slice(1);
  const fields = new URLSearchParams(fragment.replace(TAIL, ""));
  const [scenario, id] = [fields.get("scenario"), fields.get("lesson")?.trim().toLowerCase()];
  const lesson = store.catalog.lessons.find((each) => id === undefined || each.id === id);
  const times = ["at", "from", "to"];
  const wrong = times.find((name) => !/^\d*$/.test(fields.get(name) ?? ""));
  const [at, start, end] = times.map((name) => Number(fields.get(name)));
  // The engine tells of a link that is cut within its scenario.
  if (fragment !== "" && "scenario=".startsWith(fragment.replace(TAIL, ""))) {
    store.report("The link was refused: it is cut short");
  } else if (wrong) {
    store.report(`The link was refused: ${wrong}: must be a whole number of nanoseconds`);
  } else if (scenario !== null) {
    return store.load(encode(scenario), "The link", at, end > start ? { start, end } : undefined);
  } else if (lesson) {
    return store.open(lesson);
  } else {
    store.report(`The link was refused: lesson: there is none called "${id?.slice(0, 40)}"`);
  }
  return false;
}

/** Opens the address, and from then on follows it and updates it. @param {Store} store */
export async function bindAddress(store) {
  let [timer, following, isRefused] = [0, 0, false];

  // A new scenario is a new entry in the history, so Back undoes a change. A link that was refused
  // keeps its own entry.
  /** @param {boolean} isNewEntry */
  const write = (isNewEntry) => {
    if (following > 0) return;
    history[isNewEntry || isRefused ? "pushState" : "replaceState"](null, "", linkTo(store));
    isRefused = false;
  };
  store.on(["overview"], () => write(true));
  store.on(["cursor", "view"], () => {
    clearTimeout(timer);
    if (following === 0) timer = window.setTimeout(() => write(false), SETTLE_MS);
  });

  /** @param {string} address An edit that has just run may have replaced it in the address bar. */
  const follow = async (address) => {
    clearTimeout(timer);
    following += 1;
    isRefused = !(await openAddress(store, address));
    if (!store.overview) {
      const { problem } = store;
      if (!(await store.open(store.catalog.lessons[0]))) throw new Error(store.problem);
      store.report(problem);
    }
    following -= 1;
    if (!isRefused) write(false);
  };
  addEventListener("hashchange", ({ newURL }) => follow(newURL));
  // A link to the address that has just failed changes nothing, so there is no other event.
  addEventListener("click", ({ target }) => {
    const link = target instanceof Element ? target.closest("a") : null;
    if (isRefused && link?.href === location.href) follow(link.href);
  });
  await follow(location.href);
}
