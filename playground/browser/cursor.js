// Moving through a run, by mouse and by keyboard.

import assert from "node:assert/strict";
import { test } from "node:test";
import { cursor, isInView, key, linkFor, open, point, press, settled, text } from "./harness.js";

test("the first difference is where edge sleeps and level is told again", async () => {
  const page = await open("#lesson=edge");
  await press(page, "≠ First difference");
  const at = await cursor(page);
  assert.match(await text(page, "#run-a .sentence"), /goes to sleep with 57,344 unread bytes/);
  assert.match(await text(page, "#run-b .sentence"), /because it is level-triggered/);

  await key(page, "Shift+ArrowRight");
  assert.match(await text(page, "#run-b .sentence"), /has 49,152 unread bytes/);
  await press(page, "Previous turn");
  assert.equal(await cursor(page), at);
  await press(page, "Next turn");
  await key(page, "d");
  assert.equal(await cursor(page), at);
});

test("playing goes on until it is paused", async () => {
  // It has steps enough for many minutes.
  const clients = [{ count: 4, requests: 500 }];
  const page = await open(linkFor({ duration_us: 80_000, workload: { clients } }));
  const start = await text(page, "#run-b .sentence time");
  await page.keyboard.press("Space");
  await page.locator("#run-b .sentence time", { hasNotText: start }).waitFor();
  await press(page, "Pause");
  const at = await cursor(page);
  await page.evaluate(() => new Promise(requestAnimationFrame));
  assert.deepEqual([await cursor(page), await text(page, "#play")], [at, "Play"]);
});

test("playing stops at the end", async () => {
  const page = await open("#lesson=edge");
  await page.getByLabel("Steps a second").selectOption("flat out");
  await page.getByRole("button", { name: "Play", exact: true }).click();
  await page.locator("#run-a .sentence", { hasText: "The run ends" }).waitFor();
  await page.getByRole("button", { name: "Play", exact: true }).waitFor();
  assert.equal(await cursor(page), 140_000);
});

test("with reduced motion, playing jumps from one step to the next", async () => {
  const page = await open("#lesson=edge", { reducedMotion: "reduce" });
  await press(page, "Step forward");
  const next = await cursor(page);
  await press(page, "Step back");
  const firstMove = await page.evaluate(
    () =>
      new Promise((resolve) => {
        const scrub = /** @type {HTMLInputElement} */ (document.getElementById("scrub"));
        new MutationObserver(() => resolve(scrub.valueAsNumber)).observe(scrub, {
          attributes: true,
        });
        document.getElementById("play")?.click();
      }),
  );
  assert.equal(firstMove, next);
});

test("a drag scrubs, a click or a key selects a span, and the zoom keeps the cursor", async () => {
  const page = await open("#lesson=files");
  await page.mouse.move(...(await point(page, 0.2, 0.1)));
  await page.mouse.down();
  await page.mouse.move(...(await point(page, 0.95, 0.1)), { steps: 3 });
  await page.mouse.up();
  assert.ok((await cursor(page)) > 900_000);

  await page.mouse.click(...(await point(page, 0.5, 0.85)));
  await page.locator("#detail", { hasText: "loop: pread on fd 4" }).waitFor();
  assert.match(await text(page, "#detail"), /501 µs, from .* reads a file/s);
  await key(page, "ArrowDown");
  await page.locator("#detail", { hasText: "client 0: answered" }).waitFor();

  const place = async () =>
    Math.round((await page.locator("#run-a .cursor").boundingBox())?.x ?? NaN);
  const before = await place();
  await key(page, "+");
  await press(page, "Zoom in");
  assert.match((await page.locator("#window").getAttribute("style")) ?? "", /width: 25%/);
  assert.equal(await place(), before);
  await press(page, "Fit");
  assert.ok(await page.locator("#window").isHidden());
});

test("a run of over 100,000 events shows the same state however the cursor gets there", async () => {
  const clients = [{ count: 16, requests: 1000, jitter_us: 100, work_us: 3 }];
  const page = await open(linkFor({ duration_us: 130_000, workload: { clients } }, 65_000_000));
  assert.ok(parseInt((await text(page, "#traces p:first-child small")).replace(",", "")) > 100_000);
  const middle = await text(page, "#states");
  for (const at of ["129000000", "1000000", "65000000"]) {
    await page.locator("#scrub").fill(at);
    await settled(page);
    assert.equal((await text(page, "#states")) === middle, at === "65000000");
  }
});

test("Space plays after a click on a button, and presses one that the keyboard has come to", async () => {
  const clients = [{ count: 4, requests: 500 }];
  const page = await open(linkFor({ duration_us: 80_000, workload: { clients } }));
  await press(page, "Zoom in");
  await page.keyboard.press("Space");
  await page.locator("#play", { hasText: "Pause" }).waitFor();
  await page.keyboard.press("Space");
  await page.locator("#play", { hasText: "Play" }).waitFor();
  assert.match((await page.locator("#window").getAttribute("style")) ?? "", /width: 50%/);

  await key(page, "Shift+Tab");
  await key(page, "Space");
  assert.ok(await page.locator("#window").isHidden());
  assert.equal(await text(page, "#play"), "Play");
});

test("the first Tab is a link that skips to the timelines, and each step is announced", async () => {
  const page = await open("#lesson=edge");
  const address = page.url();
  await key(page, "Tab");
  assert.ok(await isInView(page, "#skip"));
  await key(page, "Enter");
  assert.deepEqual(
    [await page.evaluate(() => document.activeElement?.id), page.url()],
    ["play", address],
  );

  await key(page, "d");
  const announcer = page.locator("[aria-live=polite]#announcer");
  assert.match(
    (await announcer.textContent()) ?? "",
    /B, at [\d.]+ µs: selector gets client 0 from epoll_wait/,
  );
  await key(page, "ArrowRight");
  assert.match(
    (await announcer.textContent()) ?? "",
    /^B, at [\d.]+ µs: selector reads 8,192 bytes/,
  );
});
