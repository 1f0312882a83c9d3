// Acting on both runs at the cursor. They fork there: what the user did later is dropped.

/** @import { Intervention } from "./types.js" */
/** @import { Store } from "./store.js" */

import { button, byId, fill, html, inputById, onClick, shiftingButton } from "./dom.js";
import { clientsOf } from "./draft.js";
import { count, countUpTo, grouped, time } from "./numbers.js";
import { fieldAt, isInRange } from "./scenario.js";
import { showTime } from "./timeline.js";

/** @param {Intervention} intervention */
function describe({ action, client, bytes, work_us }) {
  return {
    send: `client ${client} sends ${grouped(bytes)} B`,
    connect: `a client like ${client} connects`,
    reset: `client ${client} resets`,
    post: `a task of ${work_us} µs`,
    cut: `cut client ${client}'s link`,
    heal: `heal client ${client}'s link`,
  }[action];
}

/** The input of each amount. */
const AMOUNTS = /** @type {const} */ ({ send: ["bytes", "bytes"], post: ["work", "work_us"] });

/** @param {Store} store @param {Intervention["action"]} action */
function intervene(store, action) {
  const { catalog, cursor, draft } = store;
  const next = { ...catalog.defaults.interventions, action, at_ns: cursor };
  if (cursor >= store.end) return store.report("The run has ended. Move the cursor back first.");
  if (action !== "post") next.client = Number(inputById("client").value);
  if (action !== "post" && next.client >= clientsOf(draft, cursor).length) {
    return store.report(`Client ${next.client} connects later. Move the cursor past that first.`);
  }
  if (action === "send" || action === "post") {
    const [input, key] = [inputById(AMOUNTS[action][0]), AMOUNTS[action][1]];
    next[key] = input.valueAsNumber;
    if (!isInRange(fieldAt(catalog, `interventions.${key}`), next[key])) {
      const range = [input.min, input.max].map((it) => grouped(Number(it))).join(" to ");
      return store.report(`${input.ariaLabel}: must be a whole number from ${range}.`);
    }
  }
  const kept = draft.scenario.interventions.filter(({ at_ns }) => at_ns <= cursor).length;
  const later = draft.scenario.interventions.length - kept;
  const notice = `The runs fork here, which drops ${count(later, "later intervention")}.`;
  return store.edit((it) => it.interventions.splice(kept, later, next), later > 0 ? notice : "");
}

/** @param {Store} store */
export function mountInterventions(store) {
  const chooser = inputById("client");
  for (const action of /** @type {const} */ (["send", "connect", "reset", "post", "cut", "heal"])) {
    onClick(action, () => byId(action).ariaDisabled !== "true" && intervene(store, action));
  }
  for (const [id, key] of Object.values(AMOUNTS)) {
    const { kind } = fieldAt(store.catalog, `interventions.${key}`);
    const input = inputById(id);
    if (kind !== "flag" && "range" in kind) [input.min, input.max] = kind.range.map(String);
  }

  /** The chosen client's link can be either cut or healed, as it is at the cursor. */
  const offerLink = () => {
    if (!store.overview) return;
    const { links = [] } = store.overview.runs[0].timeline;
    const changes = links.find((link) => link.client === Number(chooser.value))?.is_cut;
    const isCut = changes?.[countUpTo(changes, store.cursor, 2) * 2 - 1] === 1;
    byId("link").hidden = links.length === 0;
    // Unlike `disabled`, this leaves a button the focus.
    byId("cut").ariaDisabled = String(!changes || isCut);
    byId("heal").ariaDisabled = String(!isCut);
    byId("link").title = changes ? "" : `Client ${chooser.value} is not behind a link`;
  };
  chooser.addEventListener("change", offerLink);
  store.on(["cursor"], offerLink);

  store.on(["draft"], () => {
    const clients = clientsOf(store.draft);
    const chosen = Number(chooser.value) < clients.length ? Number(chooser.value) : 0;
    const options = clients.map((_, value) =>
      html("option", { value, selected: value === chosen }, `client ${value}`),
    );
    fill(chooser, ...options, !clients.length && html("option", { value: 0 }, "no client"));
    for (const id of ["client", "bytes", "send", "connect", "reset"]) {
      byId(id).toggleAttribute("disabled", clients.length === 0);
    }
    const entries = store.draft.scenario.interventions.map((each, index) => {
      const undo = () => store.edit((it) => it.interventions.splice(index));
      const label = "Undo this and those after it";
      return html(
        "li",
        {},
        button({}, () => showTime(store, each.at_ns), `${time(each.at_ns)}: ${describe(each)}`),
        shiftingButton({ title: label, "aria-label": label }, undo, "×"),
      );
    });
    fill(byId("interventions"), ...entries);
  });
}
