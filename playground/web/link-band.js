// Draws one client's link: the bytes in flight as an area, each outage as a shade, and a tick where
// bytes were lost or sent again.

/** @import { Link } from "./types.js" */
/** @import { Band, Painter } from "./painter.js" */

import { countUpTo } from "./numbers.js";

/** What each sign means, with its class in the legend. */
export const LINK_LEGEND = [
  ["bytes in flight", "flight"],
  ["bytes lost", "loss"],
  ["sent again", "repeat"],
  ["link cut", "outage"],
];

/** @param {Painter} painter @param {Link} link @param {Band} band */
export function paintLink(painter, link, { top, height }) {
  const { context, palette, view } = painter;
  context.fillStyle = palette.colour("disk");
  for (let index = 0; index < link.is_cut.length; index += 2) {
    if (link.is_cut[index + 1] === 0) continue;
    const [from, to] = [link.is_cut[index], link.is_cut[index + 2] ?? view.end].map((at) =>
      painter.x(Math.min(Math.max(at, view.start), view.end)),
    );
    context.fillRect(from, top + 1, to - from, height - 2);
  }

  const peak = link.in_flight.reduce((most, it, index) => Math.max(most, it * (index % 2)), 1);
  painter.area(link.in_flight, peak, top + height - 1, height - 3, ["io-edge", "io"]);

  /** @param {number[]} totals @param {string} colour @param {number} y */
  const ticks = (totals, colour, y) => {
    context.fillStyle = palette.colour(colour);
    const first = countUpTo(totals, view.start - 1, 2) * 2;
    for (let index = first; totals[index] <= view.end; index += 2) {
      context.fillRect(painter.x(totals[index]) - 1, y, 2, height / 2 - 1);
    }
  };
  ticks(link.lost, "danger", top + 1);
  ticks(link.repeated, "text", top + height / 2);
}
