// How each kind of span looks. Each has a texture as well as a colour.

/** @typedef {{fill: CanvasPattern | string, edge: string}} Paint */
/** @typedef {{paints: Record<string, Paint>, colour: (name: string) => string}} Palette */

const TILE = 6;

/** Each kind of span, with its name in the legend and its texture as an SVG path on one tile. */
export const KINDS = [
  { kind: "idle", name: "idle", texture: "" },
  { kind: "leading", name: "idle with the token ◆", texture: "" },
  { kind: "io", name: "I/O", texture: "" },
  { kind: "tasks", name: "tasks", texture: "M-1 7L7 -1M-1 1L1 -1M5 7L7 5" },
  { kind: "timers", name: "timers", texture: "M2.5 2.5h1v1h-1z" },
  { kind: "runnable", name: "waiting for a core", texture: "M1.5 0v6M4.5 0v6" },
  { kind: "disk", name: "waiting for the disk", texture: "M0 0L6 6M0 6L6 0" },
  { kind: "late", name: "held up by a fault", texture: "M0 3h6M3 0v6" },
  { kind: "overhead", name: "switch, poll or wake", texture: "M0 1.5h6M0 4.5h6" },
  { kind: "answered", name: "answered", texture: "" },
  { kind: "open", name: "in flight at the end", texture: "" },
  { kind: "unanswered", name: "lost or stalled", texture: "M-1 -1L7 7M5 -1L7 1M-1 5L1 7" },
  { kind: "message", name: "message received", texture: "" },
];

/** The context of a canvas of this size in CSS pixels, cleared. @param {HTMLCanvasElement} canvas @param {number} width @param {number} height */
export function prepare(canvas, width, height) {
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  context.scale(canvas.width / width, canvas.height / height);
  return context;
}

/** The paints of the current theme. @returns {Palette} */
export function readPalette() {
  const style = getComputedStyle(document.documentElement);
  const colour = (/** @type {string} */ name) => style.getPropertyValue(`--${name}`);
  const paints = KINDS.map(({ kind, texture }) => {
    const [fill, edge] = [colour(kind), colour(`${kind}-edge`)];
    const tile = document.createElement("canvas");
    const context = prepare(tile, TILE, TILE);
    context.fillStyle = fill;
    context.fillRect(0, 0, TILE, TILE);
    context.strokeStyle = edge;
    context.globalAlpha = 0.45;
    context.stroke(new Path2D(texture));
    const pattern = context.createPattern(tile, "repeat");
    pattern?.setTransform(new DOMMatrix().scale(TILE / tile.width));
    return [kind, { fill: (texture && pattern) || fill, edge }];
  });
  return { paints: Object.fromEntries(paints), colour };
}

/**
 * Draws one span. A wait is only a line.
 * @param {CanvasRenderingContext2D} context
 * @param {Palette} palette
 * @param {string} kind
 * @param {[x: number, y: number, width: number, height: number]} box
 */
export function paintSpan(context, palette, kind, [x, y, width, height]) {
  const { fill, edge } = palette.paints[kind];
  context.strokeStyle = edge;
  // A pale fill needs its outline, for which a thin span has no room.
  context.fillStyle = width < 3 || height < 4 ? edge : fill;
  context.beginPath();
  if (kind === "idle") {
    context.setLineDash([1.5, 3]);
    context.moveTo(x, y + height / 2);
    context.lineTo(x + width, y + height / 2);
    context.stroke();
    context.setLineDash([]);
  } else if (kind === "leading") {
    context.fillStyle = edge;
    context.fillRect(x, y + height / 2 - 1.5, width, 3);
  } else if (width < 3 || height < 4) {
    context.fillRect(x, y, width, height);
  } else {
    // A request that is in flight has no end to round off.
    const corners = kind === "open" ? [9, 0, 0, 9] : kind.endsWith("answered") ? 9 : 2;
    context.roundRect(x + 0.5, y + 0.5, width - 1, height - 1, corners);
    context.fill();
    context.setLineDash(kind === "open" ? [3, 2] : []);
    context.stroke();
    context.setLineDash([]);
  }
}
