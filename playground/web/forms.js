// A lesson's few controls, and the sandbox's many. Both are drawn from the engine's table of
// fields.

/** @import { Entry, Field, ListName } from "./types.js" */
/** @import { Store } from "./store.js" */
/** @typedef {HTMLInputElement | HTMLSelectElement} Control */

import { badge, button, byId, fill, html, shiftingButton, reveal } from "./dom.js";
import { clientsName } from "./draft.js";
import {
  NOUNS,
  fieldAt,
  isHeeded,
  labelAt,
  lessonOf,
  pathOf,
  sectionNamed,
  setValue,
  unitOf,
  valueAt,
} from "./scenario.js";

/** @type {ListName[]} */
const LISTS = ["clients", "tasks", "timers"];

/** @param {Field} field @param {string} name Its path. @param {string} label */
function control(field, name, label) {
  const attributes = { name, "aria-label": label, title: field.help };
  if (field.kind === "flag") return html("input", { ...attributes, type: "checkbox" });
  if ("choice" in field.kind) {
    const options = field.kind.choice.map(([value, text]) => html("option", { value }, text));
    return html("select", attributes, ...options);
  }
  const [min, max] = field.kind.range;
  const input = html("input", { ...attributes, type: "number", min, max, required: true });
  return html("label", { class: "unit" }, input, unitOf(field));
}

/**
 * A row with one control, or with one for each run.
 * @param {Store} store @param {string} path
 * @param {boolean} namesItem Whether it says which item of its list it is for.
 */
function row(store, path, namesItem = false) {
  const isPair = path.startsWith("ab.");
  const paths = isPair ? ["a", "b"].map((run) => run + path.slice(2)) : [path];
  const field = fieldAt(store.catalog, paths[0]);
  const label = (/** @type {number} */ run) =>
    isPair || namesItem ? (labelAt(store.catalog, paths[run]) ?? "") : field.label;
  return html(
    "div",
    { class: isPair ? "field two" : "field", title: field.help },
    html("span", {}, field.label, namesItem && html("small", { "data-item": path })),
    ...paths.map((each, run) => control(field, each, label(run))),
  );
}

const pairHeading = () =>
  html("div", { class: "field two heading" }, html("h3", {}, "Settings"), badge(0), badge(1));

/** @param {Store} store @param {Entry} lesson */
function lessonForm(store, { controls }) {
  const pairs = controls.filter((path) => path.startsWith("ab."));
  const { scenario } = store.draft;
  /** @param {string} path */
  const itemsOf = (path) => scenario.workload[/** @type {ListName} */ (path.split(".")[1])] ?? [];
  const shared = controls
    .flatMap((path) =>
      path.includes("*") ? itemsOf(path).map((_, item) => path.replace("*", `${item}`)) : path,
    )
    // A scenario from a file may lack the client that a control is for.
    .filter((path) => valueAt(scenario, path) !== undefined);
  const toSandbox = () => store.edit((it) => Object.assign(it, { lesson: "sandbox", title: "" }));
  return [
    pairHeading(),
    ...pairs.map((path) => row(store, path)),
    html("h3", {}, "For both"),
    ...shared.map((path) => row(store, path, itemsOf(path).length > 1)),
    button({ class: "wide" }, toSandbox, "Open in the sandbox"),
  ];
}

/** @param {Store} store @param {Entry} sandbox */
function sandboxForm(store, sandbox) {
  const { workload } = store.draft.scenario;
  /** @param {string} section @param {string} prefix */
  const rows = (section, prefix) =>
    sectionNamed(store.catalog, section).fields.map(({ key }) => row(store, prefix + key));
  /** @param {string} title @param {Node[]} children */
  const group = (title, ...children) =>
    html("details", { "data-title": title }, html("summary", {}, title), ...children);

  const items = LISTS.flatMap((list) =>
    workload[list].map((_, index) => {
      const remove = () => store.edit((it) => it.workload[list].splice(index, 1));
      const title = `${NOUNS[list]} ${index + 1}`;
      const removal = shiftingButton({ class: "wide" }, remove, `Remove ${title.toLowerCase()}`);
      return group(title, ...rows(list, `workload.${list}.${index}.`), removal);
    }),
  );
  const additions = LISTS.map((list) => {
    const add = () => {
      store.edit((it) => it.workload[list].push({ ...store.catalog.defaults[list] }));
      const first = `workload.${list}.${workload[list].length}.`;
      const input = /** @type {Control} */ (byId("controls").querySelector(`[name^="${first}"]`));
      unfold(input);
      input.focus();
    };
    const most = sectionNamed(store.catalog, list).max_items ?? Infinity;
    return shiftingButton({ disabled: workload[list].length >= most }, add, `+ ${NOUNS[list]}`);
  });
  const restart = () => store.open(sandbox);
  return [
    group("Run", ...rows("scenario", ""), ...rows("workload", "workload.")),
    ...items,
    html("div", { class: "buttons" }, ...additions),
    group("Machine", ...rows("machine", "machine.")),
    pairHeading(),
    ...rows("settings", "ab."),
    button({ class: "wide" }, restart, "Start afresh"),
  ];
}

/** Opens the group that a control is in, and brings the control into view. @param {Control} input */
function unfold(input) {
  input.closest("details")?.setAttribute("open", "");
  reveal(input);
}

/** @param {Control} input */
function entered(input) {
  if (input instanceof HTMLSelectElement) return input.value;
  if (input.type === "checkbox") return input.checked;
  return input.value === "" ? null : input.valueAsNumber;
}

/** @param {Store} store @param {Control} input */
function refresh({ catalog, draft, refusal }, input) {
  const value = valueAt(draft.scenario, input.name);
  const server = valueAt(draft.scenario, `${input.name.split(".")[0]}.server`);
  const isRefused = refusal !== null && pathOf(refusal.field) === input.name;
  input.disabled = !isRefused && !isHeeded(fieldAt(catalog, input.name), server);
  input.ariaInvalid = isRefused ? "true" : null;
  if (isRefused) input.closest("details")?.setAttribute("open", "");
  if (entered(input) === value) return;
  if (input instanceof HTMLInputElement && input.type === "checkbox")
    input.checked = value === true;
  else input.value = String(value ?? "");
}

/** The form shows the draft, so a run that ends later cannot put an older value back. @param {Store} store */
export function mountControls(store) {
  const form = byId("controls");
  let shape = "";
  /** The field that is being typed in. @type {Control | undefined} */
  let unfinished;

  /** @param {Control} input */
  const commit = (input) => {
    unfinished = undefined;
    store.edit((it) => setValue(it, input.name, entered(input)));
  };
  form.addEventListener("input", ({ target }) => (unfinished = /** @type {Control} */ (target)));
  form.addEventListener("change", ({ target }) => commit(/** @type {Control} */ (target)));
  store.on(["commit"], () => unfinished && commit(unfinished));

  store.on(["draft", "problem"], () => {
    if (!store.draft) return;
    const { scenario } = store.draft;
    const lesson = lessonOf(store.catalog, scenario);
    const next = [lesson.id, ...LISTS.map((list) => scenario.workload[list].length)].join();
    if (next !== shape) {
      [shape, unfinished] = [next, undefined];
      const groups = () => [...form.querySelectorAll("details")];
      const open = groups().flatMap((group) => (group.open ? [group.dataset.title] : []));
      fill(form, ...(lesson.controls.length > 0 ? lessonForm : sandboxForm)(store, lesson));
      for (const group of groups()) group.open = open.includes(group.dataset.title);
    }
    for (const input of /** @type {NodeListOf<Control>} */ (form.querySelectorAll("[name]"))) {
      if (input !== unfinished) refresh(store, input);
    }
    for (const caption of form.querySelectorAll("[data-item]")) {
      const [, list, item] = caption.getAttribute("data-item")?.split(".") ?? [];
      const noun = NOUNS[/** @type {ListName} */ (list)].toLowerCase();
      const index = Number(item);
      fill(caption, list === "clients" ? clientsName(store.draft, index) : `${noun} ${index + 1}`);
    }
  });
}
