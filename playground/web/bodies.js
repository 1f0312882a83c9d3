// Takes a wasm module apart at its functions' bodies, and puts it together again.
//
// The engine is shipped as two parts. The first is a whole module, in which each body that the first
// lesson does not run is `TRAP`. The second has only those bodies, with `TRAP` for the others.
// Both end in one digest of the whole, so that parts of two builds are never joined.

/** @typedef {Uint8Array<ArrayBuffer>} Bytes */

const CODE_SECTION = 10;
/** No locals, `unreachable` and `end`. */
export const TRAP = Uint8Array.of(0, 0, 11);
/** The magic number and the version. */
export const HEADER_BYTES = 8;

const DIGEST_BYTES = 32;

/** An unsigned LEB128 number, and where it ends. @param {Bytes} bytes @param {number} at */
export function readNumber(bytes, at) {
  let [value, scale] = [0, 1];
  for (; bytes[at] >= 128; at += 1, scale *= 128) value += (bytes[at] - 128) * scale;
  return [value + bytes[at] * scale, at + 1];
}

/** @param {number} value @returns {number[]} */
const written = (value) => (value < 128 ? [value] : [128 + (value % 128), ...written(value >>> 7)]);

/** @param {ArrayLike<number>[]} pieces */
export function joined(pieces) {
  const all = new Uint8Array(pieces.reduce((sum, piece) => sum + piece.length, 0));
  pieces.reduce((at, piece) => (all.set(piece, at), at + piece.length), 0);
  return all;
}

/** A module's bodies, and its bytes before and after their section. @param {Bytes} module */
export function takeApart(module) {
  for (let section = HEADER_BYTES; section < module.length;) {
    const [size, start] = readNumber(module, section + 1);
    if (module[section] === CODE_SECTION) {
      const bodies = [];
      for (let at = readNumber(module, start)[1]; at < start + size;) {
        const [length, body] = readNumber(module, at);
        at = body + length;
        bodies.push(module.subarray(body, at));
      }
      return { before: module.subarray(0, section), bodies, after: module.subarray(start + size) };
    }
    section = start + size;
  }
  throw new Error("the module has no code");
}

/** @param {ReturnType<typeof takeApart>} parts */
export function putTogether({ before, bodies, after }) {
  const code = joined([
    written(bodies.length),
    ...bodies.flatMap((it) => [written(it.length), it]),
  ]);
  return joined([before, [CODE_SECTION], written(code.length), code, after]);
}

/** @param {Bytes} body */
const isTrap = (body) => body.length === TRAP.length && body.every((it, at) => it === TRAP[at]);

/** The module that was split into these parts. @param {Bytes} first @param {Bytes} second */
export function mended(first, second) {
  if (first.slice(-DIGEST_BYTES).join() !== second.slice(-DIGEST_BYTES).join()) {
    throw new Error("the site has been updated, so reload the page");
  }
  const [parts, { bodies: others }] = [takeApart(first), takeApart(second)];
  const bodies = parts.bodies.map((it, index) => (isTrap(it) ? others[index] : it));
  return putTogether({ ...parts, bodies });
}
