// Runs the wasm engine off the page's thread, so that no scenario can freeze the tab.
//
// It starts with the part of the engine that the first lesson runs. Any other code is a trap there.
// The worker then fetches the rest, starts afresh with the whole engine, and does the same again.

/** @import { Bytes } from "./bodies.js" */
/** @import { Session } from "./engine.js" */

/** @param {string} name */
async function fetchBytes(name) {
  const response = await fetch(new URL(name, import.meta.url));
  if (!response.ok) throw new Error(`${name} has status ${response.status}`);
  return new Uint8Array(await response.arrayBuffer());
}

/** The engine's code, as far as it has been fetched. @type {Bytes | undefined} */
let code;
let isWhole = false;
/** The running instance, unless a trap has left it in the middle of a call. @type {typeof import("./engine.js") | undefined} */
let engine;
let starts = 0;
/** The last scenario that ran. One that is refused leaves it in place. @type {{file: Uint8Array, session?: Session} | undefined} */
let current;
/** The sessions of instances that have trapped, which must never be asked to free them. @type {unknown[]} */
const abandoned = [];

async function start() {
  starts += 1;
  // The bindings hold one instance for good, and another fragment makes a fresh copy of them.
  /** @type {[typeof import("./engine.js"), Bytes]} */
  const [bindings, bytes] = await Promise.all([
    import(`./engine.js#${starts}`),
    code ?? fetchBytes("engine_bg.wasm"),
  ]);
  await bindings.default({ module_or_path: bytes });
  [engine, code] = [bindings, bytes];
}

/** @param {Uint8Array} file */
const run = (file) => new /** @type {NonNullable<typeof engine>} */ (engine).Session(file);

function session() {
  if (!current) throw new Error("nothing has run");
  return (current.session ??= run(current.file));
}

export const calls = {
  /** @param {Uint8Array} file @returns {import("./types.js").Overview} */
  load(file) {
    const next = run(file);
    try {
      const overview = JSON.parse(next.overview());
      current?.session?.free();
      current = { file, session: next };
      return overview;
    } catch (error) {
      abandoned.push(next);
      throw error;
    }
  },

  /** @param {number} at @returns {import("./types.js").State[]} */
  states: (at) => JSON.parse(session().states(at)),

  /** @param {import("./types.js").Selection} it @returns {import("./types.js").Detail | null} */
  detail: (it) => JSON.parse(session().detail(it.run, it.lane, it.span)),

  /** @param {number} number Of the run. */
  trace: (number) => session().trace(number),
};

/** @param {() => unknown} call @returns {Promise<unknown>} */
async function attempt(call) {
  if (!engine) await start();
  try {
    return call();
  } catch (error) {
    if (!(error instanceof WebAssembly.RuntimeError)) throw error;
    abandoned.push(current?.session);
    [engine, current] = [undefined, current && { file: current.file }];
    if (isWhole) throw error;
    // A browser remembers an import that has failed, so each try has a fragment of its own.
    /** @type {[typeof import("./bodies.js"), Bytes]} */
    const [{ mended }, rest] = await Promise.all([
      import(`./bodies.js#${starts}`),
      fetchBytes("engine.rest"),
    ]);
    [code, isWhole] = [mended(/** @type {Bytes} */ (code), rest), true];
    return attempt(call);
  }
}

/** @param {{name: keyof typeof calls, argument: never}} question */
async function answer({ name, argument }) {
  try {
    postMessage({ value: await attempt(() => calls[name](argument)) });
  } catch (error) {
    const failure = { field: "", reason: `the engine failed (${error})` };
    postMessage({ problem: typeof error === "string" ? JSON.parse(error) : failure });
  }
}

// If this fails, the first question tries again, and its answer says why.
let queue = start().catch(() => {});
addEventListener("message", ({ data }) => (queue = queue.then(() => answer(data))));
