// Links on the page: setting one up, cutting and healing it, and what is drawn of it.

/** @import { Page } from "playwright-core" */

import assert from "node:assert/strict";
import { test } from "node:test";
import { cursor, enter, hashes, linkFor, metrics, open, press, settled, text } from "./harness.js";

/** Which of these colours of the theme run A's link is drawn with. @param {Page} page @param {string[]} names */
const colours = (page, names) =>
  page.locator("#run-a canvas").evaluate((/** @type {HTMLCanvasElement} */ canvas, wanted) => {
    // Chromium warns of a canvas that is read from twice.
    const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
    copy?.drawImage(canvas, 0, 0);
    const band = copy?.getImageData(90, 42, canvas.width - 90, 26);
    const hex = [...(band?.data ?? [])].map((it) => it.toString(16).padStart(2, "0")).join("");
    const style = getComputedStyle(canvas);
    return wanted.filter((name) =>
      hex.includes(`${style.getPropertyValue(`--${name}`).slice(1)}ff`),
    );
  }, names);

/** @param {Page} page @param {number} at */
async function seek(page, at) {
  await page.locator("#scrub").fill(`${at}`);
  await settled(page);
}

test("a client is put behind a link, which is cut and healed at the cursor", async () => {
  const workload = { clients: [{ reply_bytes: 900_000 }] };
  const page = await open(linkFor({ version: 2, duration_us: 12_000_000, workload }));
  assert.ok(await page.locator("#cut").isHidden());
  await page.getByText("Client group 1", { exact: true }).click();
  await enter(page, "workload.clients.0.link_kbps", "8000");
  const signs = ["io", "disk", "danger", "text"];
  assert.deepEqual(await colours(page, signs), ["io"]);

  await seek(page, 500_000_000);
  assert.match(
    await text(page, "#state-a .clients"),
    /link up\s+in flight\s+[1-9][\d,]+ B\s+lost\s+0 B/,
  );
  assert.ok(await page.locator("#heal").isDisabled());
  await press(page, "Cut link");
  assert.match(await text(page, "#run-a .sentence"), /You cut client 0's link/);
  assert.deepEqual((await metrics(page))["In flight at the end"], ["1", "1"]);

  // This is later than 32 bits of nanoseconds reach.
  await seek(page, 5_000_000_000);
  assert.match(await text(page, "#state-a .clients"), /link cut\s+in flight\s+0 B\s+lost\s+[1-9]/);
  await press(page, "Heal link");
  assert.deepEqual((await metrics(page)).Answered, ["1", "1"]);
  assert.deepEqual(await colours(page, signs), signs);
  assert.match(await text(page, "#legend"), /bytes in flight.*bytes lost.*sent again.*link cut/s);

  const before = await hashes(page);
  await page.reload();
  await settled(page);
  assert.deepEqual([await hashes(page), await cursor(page)], [before, 5_000_000_000]);
});
