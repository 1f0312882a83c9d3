// What a mouse, a wheel and fingers do on a timeline.
//
// A drag scrubs. While the view is zoomed in, a drag on the axis or with one finger pans instead.
// Two fingers pan and zoom, and the times that they came down on stay under them.

/** @import { Painter } from "./painter.js" */
/** @import { Viewport } from "./viewport.js" */

import { clamp } from "./numbers.js";
import { AXIS_HEIGHT } from "./painter.js";

/** A press that moves further than this is a drag. */
const SLOP_PIXELS = 4;

/**
 * @param {Viewport} viewport
 * @param {HTMLCanvasElement} canvas
 * @param {() => Painter} painter The canvas's, as it was last drawn.
 * @param {(y: number, x: number) => void} pick Called for a click, once the cursor is there.
 */
export function listen(viewport, canvas, painter, pick) {
  /** Where each pointer is, and the time that it holds. @type {Map<number, {x: number, at: number}>} */
  const held = new Map();
  let [pressedAt, isDrag, pans] = [0, false, false];
  /** @param {MouseEvent} event */
  const xOf = (event) => event.clientX - canvas.getBoundingClientRect().left;
  /** @param {PointerEvent} event */
  const wouldPan = (event) =>
    viewport.isZoomed && (event.pointerType === "touch" || event.offsetY < AXIS_HEIGHT);
  const grip = () => held.forEach((it) => (it.at = painter().timeAt(it.x)));

  const follow = () => {
    const [one, other = one] = [...held.values()];
    const { left, width } = painter();
    const spread = Math.abs(other.x - one.x) / width;
    const wanted = spread ? Math.abs(other.at - one.at) / spread : viewport.viewLength;
    const length = viewport.allowedLength(wanted);
    viewport.show(
      (one.at + other.at) / 2 - (((one.x + other.x) / 2 - left) / width) * length,
      length,
    );
  };

  canvas.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    canvas.setPointerCapture(event.pointerId);
    held.set(event.pointerId, { x: xOf(event), at: 0 });
    grip();
    [pressedAt, isDrag, pans] = [xOf(event), held.size > 1, held.size > 1 || wouldPan(event)];
  });
  canvas.addEventListener("pointermove", (event) => {
    const pointer = held.get(event.pointerId);
    if (!pointer) return void canvas.classList.toggle("pans", wouldPan(event));
    pointer.x = xOf(event);
    isDrag ||= Math.abs(pointer.x - pressedAt) > SLOP_PIXELS;
    if (isDrag && pans) follow();
    else if (isDrag) viewport.seek(painter().timeAt(pointer.x));
  });
  for (const type of /** @type {const} */ (["pointerup", "pointercancel"])) {
    canvas.addEventListener(type, (event) => {
      if (!held.delete(event.pointerId)) return;
      grip();
      if (isDrag || type === "pointercancel") return;
      viewport.seek(painter().timeAt(xOf(event)));
      pick(event.offsetY, xOf(event));
    });
  }

  /** @param {WheelEvent} event */
  const wheel = (event) => {
    if (event.ctrlKey || event.metaKey) {
      viewport.zoom(2 ** (-clamp(event.deltaY, -50, 50) / 100), painter().timeAt(xOf(event)));
    } else if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      viewport.pan((event.deltaX || event.deltaY) / painter().width);
    } else {
      return;
    }
    event.preventDefault();
  };
  canvas.addEventListener("wheel", wheel, { passive: false });
}
