// Reading and changing a scenario by dotted paths, such as `workload.clients.0.count`.

/** @import { Catalog, Field, ListName, Problem, Scenario, Value } from "./types.js" */
/** @typedef {Record<string, unknown>} Branch */

import { grouped } from "./numbers.js";

/** @type {Record<string, string>} */
const UNITS = { ms: "ms", us: "µs", ns: "ns", bytes: "B", kbps: "kbit/s", percent: "%" };

/** What the page calls an item of each list. @type {Record<ListName | "interventions", string>} */
export const NOUNS = {
  clients: "Client group",
  tasks: "Task producer",
  timers: "Timer",
  interventions: "Intervention",
};

/** Whether two JSON values are equal, whatever the order of their fields. @param {unknown} one @param {unknown} other @returns {boolean} */
export function isSame(one, other) {
  if (!(one instanceof Object && other instanceof Object)) return one === other;
  const keys = Object.keys({ ...one, ...other });
  return keys.every((key) => isSame(follow(one, [key]), follow(other, [key])));
}

/** A scenario's lesson, or else the sandbox, which is last. @param {Catalog} catalog @param {Scenario} scenario */
export const lessonOf = ({ lessons }, scenario) =>
  lessons.find(({ id }) => id === scenario.lesson) ?? lessons[lessons.length - 1];

/** @param {Field} field */
export const unitOf = (field) => UNITS[field.key.split("_").at(-1) ?? ""] ?? "";

/** @param {object} root @param {string[]} keys */
const follow = (root, keys) =>
  keys.reduce((branch, key) => /** @type {Branch} */ (branch?.[key]), /** @type {Branch} */ (root));

/** @param {Scenario} scenario @param {string} path @returns {unknown} */
export const valueAt = (scenario, path) => follow(scenario, path.split("."));

/** @param {Scenario} scenario @param {string} path @param {Value | null} value */
export function setValue(scenario, path, value) {
  const keys = path.split(".");
  follow(scenario, keys.slice(0, -1))[keys[keys.length - 1]] = value;
}

/** @param {Catalog} catalog @param {string} name */
export function sectionNamed(catalog, name) {
  const section = catalog.sections.find((each) => each.name === name);
  if (!section) throw new Error(`a scenario has no section ${name}`);
  return section;
}

/** @param {Catalog} catalog @param {string} path */
function findField(catalog, path) {
  const keys = path.split(".").filter((key) => Number.isNaN(Number(key)));
  const section = catalog.sections.find((each) => each.paths.includes(keys.slice(0, -1).join(".")));
  return section?.fields.find((each) => each.key === keys.at(-1));
}

/** @param {Catalog} catalog @param {string} path */
export function fieldAt(catalog, path) {
  const field = findField(catalog, path);
  if (!field) throw new Error(`a scenario has no field ${path}`);
  return field;
}

/** @param {Field} field @param {unknown} value */
export function isInRange({ kind }, value) {
  if (kind === "flag" || !("range" in kind) || !Number.isInteger(value)) return false;
  return Number(value) >= kind.range[0] && Number(value) <= kind.range[1];
}

/** The engine writes `clients[0]` for `clients.0`. @param {string} field */
export const pathOf = (field) => field.replace(/\[(\d+)]/, ".$1");

/** A field as the page labels it, such as `Workers, A`. @param {Catalog} catalog @param {string} path */
export function labelAt(catalog, path) {
  if (path === "workload.clients") return "Client groups";
  const label = findField(catalog, path)?.label;
  const [, list, index] = path.match(/(\w+)\.(\d+)\./) ?? [];
  const noun = NOUNS[/** @type {ListName} */ (list)];
  if (label && noun) return `${label}, in ${noun.toLowerCase()} ${Number(index) + 1}`;
  return label && /^[ab]\./.test(path) ? `${label}, ${path[0].toUpperCase()}` : label;
}

/**
 * A problem in the page's own words.
 * @param {Catalog} catalog
 * @param {Problem} problem
 * @param {boolean} isInFile Its path is then given too, to find it there by.
 */
export function describeProblem(catalog, { field, reason }, isInFile) {
  /** @param {string} path */
  const name = (path) => {
    const label = labelAt(catalog, pathOf(path));
    return label && (isInFile ? `${label} (${path})` : label);
  };
  const words = reason.replace(/`([\w.]+)`/g, (whole, path) => name(path) ?? whole);
  return field ? `${name(field) ?? field}: ${words}` : words;
}

/** Whether a run's server heeds a setting. @param {Field} field @param {unknown} server */
export const isHeeded = (field, server) =>
  field.servers.length === 0 || field.servers.includes(String(server));

/**
 * What sets one run apart from the other, as labels and values.
 * @param {Catalog} catalog
 * @param {Scenario} scenario
 * @param {number} run
 */
export function distinctions(catalog, { a, b }, run) {
  const own = run === 0 ? a : b;
  return sectionNamed(catalog, "settings")
    .fields.filter((field) => a[field.key] !== b[field.key] && isHeeded(field, own.server))
    .map((field) => [field.label, valueName(field, own[field.key])]);
}

/** @param {Field} field @param {Value} value */
function valueName(field, value) {
  if (field.kind === "flag") return value ? "yes" : "no";
  if ("range" in field.kind) return `${grouped(Number(value))} ${unitOf(field)}`.trim();
  return field.kind.choice.find(([name]) => name === value)?.[1] ?? String(value);
}

/**
 * The scenario without the fields that have their defaults, which its version fixes for good.
 * @param {Catalog} catalog
 * @param {Scenario} scenario
 */
export function compact({ defaults }, scenario) {
  /** @param {object} branch @param {object} usual @returns {Branch} */
  const prune = (branch, usual) =>
    Object.fromEntries(
      Object.entries(branch).flatMap(([key, value]) => {
        const [normal, item] = [follow(usual, [key]), follow(defaults, [key])];
        if (isSame(value, normal)) return [];
        if (Array.isArray(value)) return [[key, value.map((each) => prune(each, item))]];
        return [[key, typeof value === "object" ? prune(value, normal) : value]];
      }),
    );
  return { version: scenario.version, ...prune(scenario, defaults.scenario) };
}
