// The state of each run at the cursor: stalls, descriptors, threads, links and the syscall log.

/** @import { DescriptorRow, LogLine, Stall, ActorRow } from "./types.js" */
/** @import { Child } from "./dom.js" */
/** @import { Store } from "./store.js" */

import { badge, byId, fill, html } from "./dom.js";
import { grouped, time } from "./numbers.js";

/** Rows that are built again only where they have changed, since a scrub changes few. @template T */
class Rows {
  /** @type {string[]} */
  #shown = [];

  /** @param {HTMLElement} element @param {(item: T) => HTMLElement} build */
  constructor(element, build) {
    this.element = element;
    this.build = build;
  }

  /** @param {T[]} items */
  show(items) {
    const { element } = this;
    const texts = items.map((item) => JSON.stringify(item));
    items.forEach((item, index) => {
      if (index >= this.#shown.length) element.append(this.build(item));
      else if (texts[index] !== this.#shown[index])
        element.children[index].replaceWith(this.build(item));
    });
    while (element.children.length > items.length) element.lastChild?.remove();
    this.#shown = texts;
  }
}

/** @param {Child[]} children */
const cell = (...children) => html("td", {}, ...children);

/** A count, over a bar that shows how full its buffer is. @param {number} count @param {number} share */
function filling(count, share) {
  const element = html("td", { class: "fill" }, html("span", {}, grouped(count)));
  element.style.setProperty("--share", `${count > 0 ? Math.max(3, 100 * share) : 0}%`);
  return element;
}

/** @param {DescriptorRow & {capacity: number}} row */
const descriptorRow = (row) =>
  html(
    "tr",
    { class: row.is_stream ? "stream" : "plumbing" },
    cell(`${row.number}`),
    cell(row.what),
    cell(row.owner),
    row.is_stream
      ? filling(row.unread, row.unread / row.capacity)
      : cell(row.unread > 0 && grouped(row.unread)),
    row.is_stream ? filling(row.unsent, row.unsent / row.capacity) : cell(),
    cell(row.interest),
    cell(row.trigger),
    cell(
      row.ready,
      row.is_pending && html("b", { title: "The next wait will report it" }, " ● event"),
    ),
  );

/** @param {ActorRow} actor */
const actorRow = ({ name, doing, facts }) =>
  html(
    "li",
    {},
    html("p", {}, html("b", {}, name), html("span", {}, doing)),
    html(
      "dl",
      {},
      ...facts.map(([label, value]) =>
        html("div", {}, html("dt", {}, label), html("dd", {}, value)),
      ),
    ),
  );

/** @param {LogLine} line */
const logRow = ({ at, thread, call, result }) =>
  html(
    "tr",
    {},
    cell(time(at)),
    cell(thread),
    cell(
      call,
      html(
        "span",
        { class: result?.startsWith("E") && "errno" },
        result ? ` = ${result}` : " … blocked",
      ),
    ),
  );

/** @param {Stall} stall */
const stallRow = ({ is_stuck, kernel, belief }) =>
  html(
    "div",
    { class: is_stuck ? "stall stuck" : "stall" },
    html("b", {}, is_stuck ? "⚠ Stalled" : "Held back"),
    html("p", {}, html("small", {}, "The kernel holds"), kernel),
    html("p", {}, html("small", {}, "The loop believes"), belief),
  );

/** @param {string} title @param {string} name @param {Node} content */
const panel = (title, name, content) =>
  html(
    "div",
    { class: `panel ${name}` },
    html("h3", {}, title),
    html("div", { tabindex: 0, role: "group", "aria-label": title }, content),
  );

/** @param {Store} store @param {number} run */
function stateCard(store, run) {
  const stalls = new Rows(html("div", { class: "stalls" }), stallRow);
  const descriptors = new Rows(html("tbody"), descriptorRow);
  const threads = new Rows(html("ul", { class: "actors" }), actorRow);
  const clients = new Rows(html("ul", { class: "actors" }), actorRow);
  const log = new Rows(html("tbody"), logRow);
  const columns = ["fd", "is", "thread", "unread", "unsent", "interest", "trigger", "ready"];
  const head = html("thead", {}, html("tr", {}, ...columns.map((name) => html("th", {}, name))));

  store.on(["states"], () => {
    const state = store.states[run];
    const capacity = Number(store.scenario.machine.socket_buffer_bytes);
    stalls.show(state.stalls);
    descriptors.show(state.descriptors.map((row) => ({ ...row, capacity })));
    threads.show(state.threads);
    clients.show(state.clients);
    log.show(state.log);
  });
  return html(
    "section",
    { class: "card state", id: `state-${"ab"[run]}` },
    html("h2", {}, badge(run), "State at the cursor"),
    stalls.element,
    panel("Threads", "threads", threads.element),
    panel("Links and subscribers", "clients", clients.element),
    panel("Descriptors", "descriptors", html("table", {}, head, descriptors.element)),
    panel("Syscalls", "log", html("table", {}, log.element)),
  );
}

/** How many rows each panel of a run can come to have. @param {Store} store @param {number} run */
function mostRows({ overview: { runs, scenario } }, run) {
  const { lanes, links = [], descriptors = 0 } = runs[run].timeline;
  const subscribers = scenario.workload.clients
    .filter((group) => group.role === "subscribes" && group.link_kbps === 0)
    .reduce((sum, group) => sum + Number(group.count), 0);
  return {
    // Both runs have this panel if either has, so that the others line up.
    stalls: Math.max(...runs.map(({ timeline }) => timeline.stalls ?? 0)),
    threads: lanes.filter((lane) => lane.client === null).length,
    clients: links.length + subscribers,
    descriptors,
  };
}

/** @param {Store} store */
export function mountInspector(store) {
  const states = byId("states");
  const cards = [0, 1].map((run) => stateCard(store, run));
  fill(states, ...cards);
  store.on(["overview"], () => {
    // Each panel has room for the most that it will show, so that a step moves nothing.
    cards.forEach((card, run) => {
      for (const [name, rows] of Object.entries(mostRows(store, run))) {
        card.style.setProperty(`--${name}-rows`, String(rows));
        card.classList.toggle(`no-${name}`, rows === 0);
      }
    });
    for (const each of states.querySelectorAll(".panel")) {
      each.classList.toggle("featured", each.classList.contains(store.lesson.panel));
    }
  });
}
