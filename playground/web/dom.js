// Building elements. Strings only ever become text nodes, so a user's text stays text.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined>} Attributes */

const DOUBLE_CLICK_MS = 800;

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === undefined || value === false) continue;
    element.setAttribute(name, value === true ? "" : String(value));
  }
  fill(element, ...children);
  return element;
}

/** Replaces an element's children. @param {Element} element @param {Child[]} children */
export function fill(element, ...children) {
  element.replaceChildren(...children.flatMap((child) => child || []));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export function svg(tag, attributes, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {Attributes} attributes @param {(event: MouseEvent) => unknown} action @param {Child[]} children */
export function button(attributes, action, ...children) {
  const element = html("button", attributes, ...children);
  element.addEventListener("click", action);
  return element;
}

/**
 * A button that moves what is round it. Whatever moves into its place does not get the
 * second half of a double click.
 * @param {Attributes} attributes @param {() => unknown} action @param {Child[]} children
 */
export function shiftingButton(attributes, action, ...children) {
  /** @param {MouseEvent} first */
  const act = (first) => {
    // A browser may start its count of clicks again when the element under the pointer changes.
    /** @param {MouseEvent} event */
    const swallow = (event) => {
      const isSoon = event.detail > 1 || event.timeStamp - first.timeStamp < DOUBLE_CLICK_MS;
      const hasMoved = Math.hypot(event.clientX - first.clientX, event.clientY - first.clientY) > 4;
      if (!isSoon || hasMoved) return removeEventListener("click", swallow, true);
      event.preventDefault();
      event.stopPropagation();
    };
    // A key has no count.
    if (first.detail > 0) addEventListener("click", swallow, true);
    action();
  };
  return button(attributes, act, ...children);
}

/** Scrolls no further than it takes to show an element. @param {Element} element */
export const reveal = (element) => element.scrollIntoView({ block: "nearest" });

/** Shows a part of the page, and takes the focus there as a link would. @param {HTMLElement} element */
export function visit(element) {
  element.tabIndex = -1;
  element.focus({ preventScroll: true });
  reveal(element);
}

/** An element of `index.html`. @param {string} id */
export function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}

/** An input or a select of `index.html`. @param {string} id */
export const inputById = (id) => /** @type {HTMLInputElement} */ (byId(id));

/** @param {string} id @param {() => unknown} action */
export const onClick = (id, action) => byId(id).addEventListener("click", action);

/** Text in which backticks mark code. @param {string} text */
export const prose = (text) =>
  text.split("`").map((part, index) => (index % 2 ? html("code", {}, part) : part));

/** `turn.rs:228`. @param {import("./types.js").Place} place */
export const placeName = ({ path, line }) => `${path.split("/").at(-1)}:${line}`;

/** The mark of run 0 or run 1. @param {number} run */
export const badge = (run) => html("span", { class: `badge run-${run}` }, "AB"[run]);

/** Offers text as a JSON file. @param {string} name @param {string} text */
export function download(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
  html("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
