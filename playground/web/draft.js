// The scenario as the user has it, whether or not it can run, and how an edit changes it.
//
// Invariant: an intervention keeps its client through any edit, though the client's number changes.

/** @import { Catalog, Scenario } from "./types.js" */

/**
 * `sizes` has each client group's last valid count, which the interventions are numbered by.
 * @typedef {{scenario: Scenario, sizes: number[]}} Draft
 */
/** A group or a Connect, and a place in it. @typedef {[origin: object, member: number]} Client */

import { fieldAt, isInRange } from "./scenario.js";

/** @param {Scenario} scenario @returns {Draft} */
export const draftOf = (scenario) => ({
  scenario,
  sizes: scenario.workload.clients.map(({ count }) => Number(count)),
});

/** The clients in the order of their numbers, as of a time. @param {Draft} draft @returns {Client[]} */
export function clientsOf({ scenario, sizes }, at = Infinity) {
  const connects = scenario.interventions.filter((it) => it.action === "connect" && it.at_ns <= at);
  return [...scenario.workload.clients, ...connects].flatMap((origin, index) =>
    Array.from(
      { length: sizes[index] ?? 1 },
      (_, member) => /** @type {Client} */ ([origin, member]),
    ),
  );
}

/** A group by its clients' numbers, such as `clients 1–5`. @param {Draft} draft @param {number} group */
export function clientsName({ sizes }, group) {
  const first = sizes.slice(0, group).reduce((sum, size) => sum + size, 0);
  return sizes[group] > 1 ? `clients ${first}–${first + sizes[group] - 1}` : `client ${first}`;
}

/**
 * A changed copy, and how many interventions it has lost because their clients are gone.
 * @param {Catalog} catalog
 * @param {Draft} draft
 * @param {(it: Scenario) => void} change
 */
export function edited(catalog, draft, change) {
  const copy = structuredClone(draft);
  const { scenario } = copy;
  const [groups, before] = [[...scenario.workload.clients], clientsOf(copy)];
  const targets = new Map(scenario.interventions.map((it) => [it, before[it.client]]));
  change(scenario);

  const field = fieldAt(catalog, "workload.clients.count");
  copy.sizes = scenario.workload.clients.map((group) =>
    isInRange(field, group.count) ? Number(group.count) : draft.sizes[groups.indexOf(group)],
  );
  const wanted = scenario.interventions.splice(0);
  for (const each of wanted) {
    const target = each.action === "post" ? undefined : targets.get(each);
    if (target) {
      each.client = clientsOf(copy).findIndex((it) => it[0] === target[0] && it[1] === target[1]);
    }
    if (each.client >= 0) scenario.interventions.push(each);
  }
  return { draft: copy, orphans: wanted.length - scenario.interventions.length };
}
