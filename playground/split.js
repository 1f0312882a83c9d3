// Splits the engine in `dist` in two, so that the first load has only what the first lesson runs.
// `web/bodies.js` describes the parts, and `web/worker.js` fetches the second when it is needed.
//
// It finds out what runs by running it, in a copy of the engine whose functions each set a flag.

/** @import { Bytes } from "./web/bodies.js" */
/** @import { Catalog, Lesson, Overview } from "./web/types.js" */

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import {
  HEADER_BYTES,
  TRAP,
  joined,
  mended,
  putTogether,
  readNumber,
  takeApart,
} from "./web/bodies.js";

/** @param {string} name */
const path = (name) => new URL(`dist/${name}`, import.meta.url);
/** @param {string} name */
const readJson = (name) => JSON.parse(readFileSync(path(name), "utf8"));

/**
 * Has a body set the byte at address `flag` as it starts. The lowest addresses are the far end of a
 * stack of 1 MiB, which a lesson never reaches.
 * @param {Bytes} body @param {number} flag
 */
function flagged(body, flag) {
  let [groups, at] = readNumber(body, 0);
  // Each group of locals is a count and a type.
  for (; groups > 0; groups -= 1) at = readNumber(body, at)[1] + 1;
  const [constant, storeByte] = [0x41, 0x3a];
  const address = [128 | (flag & 127), 128 | ((flag >> 7) & 127), flag >> 14];
  const store = [constant, ...address, constant, 1, storeByte, 0, 0];
  return joined([body.subarray(0, at), store, body.subarray(at)]);
}

/** Asks all that the page can ask of a lesson's experiments. @param {typeof import("./dist/engine.js")} engine @param {Lesson} lesson */
function visit({ Session }, lesson) {
  for (const { scenario } of lesson.experiments) {
    const session = new Session(new TextEncoder().encode(JSON.stringify(scenario)));
    /** @type {Overview} */
    const { runs } = JSON.parse(session.overview());
    runs.forEach(({ timeline }, run) => {
      for (const at of timeline.stops) session.states(at);
      timeline.lanes.forEach(({ spans }, lane) => {
        for (let span = 0; span < spans.length / 4; span += 1) session.detail(run, lane, span);
      });
    });
    session.free();
  }
}

const built = readFileSync(path("engine_bg.wasm"));
const digest = createHash("sha256").update(built).digest();
/** A custom section with no name. */
const stamp = joined([[0, 1 + digest.length, 0], digest]);
const whole = joined([built, stamp]);
const parts = takeApart(whole);
/** @type {typeof import("./dist/engine.js")} */
const engine = await import(path("engine.js").href);
const { memory } = engine.initSync({
  module: putTogether({ ...parts, bodies: parts.bodies.map(flagged) }),
});
/** @type {Catalog} */
const { lessons } = readJson("catalog.json");
visit(engine, readJson(`lessons/${lessons[0].id}.json`));

const hasRun = new Uint8Array(memory.buffer, 0, parts.bodies.length);
/** @param {number} wanted */
const bodies = (wanted) => parts.bodies.map((it, index) => (hasRun[index] === wanted ? it : TRAP));
const first = putTogether({ ...parts, bodies: bodies(1) });
const header = whole.subarray(0, HEADER_BYTES);
const rest = putTogether({ before: header, bodies: bodies(0), after: stamp });
assert.deepEqual(mended(first, rest), putTogether(parts));
writeFileSync(path("engine_bg.wasm"), first);
writeFileSync(path("engine.rest"), rest);
