// No edit is lost or misapplied.

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  copiedLink,
  enter,
  field,
  hashes,
  isInView,
  key,
  linkFor,
  open,
  press,
  readJson,
  saved,
  settled,
  text,
  typeOver,
} from "./harness.js";

/** Each run of it takes long enough for a user to act meanwhile. */
const SLOW = { duration_us: 20_000, workload: { clients: [{ count: 16, requests: 100 }] } };

test("a value that is still being typed is in the file and in the link", async () => {
  const page = await open(linkFor({ ...SLOW, a: { workers: 3 } }));
  await typeOver(field(page, "a.workers"), "4");
  assert.equal(readJson(await saved(page, "Save")).a.workers, 4);
  await typeOver(field(page, "a.workers"), "5");
  assert.match(decodeURIComponent(await copiedLink(page)), /"a":{"workers":5,/);
});

test("ten presses of the up arrow add ten", async () => {
  const page = await open(linkFor({ ...SLOW, a: { io_ratio: 20 } }));
  await field(page, "a.io_ratio").focus();
  for (let presses = 0; presses < 10; presses += 1) await page.keyboard.press("ArrowUp");
  assert.equal(readJson(await saved(page, "Save")).a.io_ratio, 30);
  assert.equal(await field(page, "a.io_ratio").inputValue(), "30");
});

test("a refused value stays, with its message, until it is put right or put back", async () => {
  const page = await open("#lesson=sandbox");
  await enter(page, "a.low_watermark_bytes", "90000");
  await enter(page, "b.workers", "3");
  assert.match(
    await text(page, "#problem"),
    /^Low watermark, A: must not be above High watermark, A/,
  );
  assert.equal(await page.locator("[aria-invalid]").inputValue(), "90000");
  await press(page, "Save");
  assert.match(await text(page, "#problem"), /^Nothing was saved: Low watermark, A/);

  await enter(page, "a.high_watermark_bytes", "95000");
  const { a, b } = readJson(await saved(page, "Save"));
  assert.deepEqual([a.low_watermark_bytes, a.high_watermark_bytes, b.workers], [90000, 95000, 3]);
  assert.equal(await page.locator("[aria-invalid], #problem:not([hidden])").count(), 0);

  await page.getByText("Client group 1", { exact: true }).click();
  await enter(page, "workload.clients.0.count", "");
  assert.match(await text(page, "#problem"), /^Clients, in client group 1: must be .* not empty/);
  await press(page, "Put back");
  assert.equal(await field(page, "workload.clients.0.count").inputValue(), "4");
});

test("a double click removes one group, and interventions keep their clients", async () => {
  const clients = [{ count: 2 }, { count: 3 }, { count: 1 }];
  const interventions = [
    { at_ns: 200_000, action: "reset", client: 1 },
    { at_ns: 300_000, action: "connect", client: 3 },
    { at_ns: 500_000, action: "send", client: 6 },
    { at_ns: 600_000, action: "send", client: 5 },
  ];
  const page = await open(linkFor({ workload: { clients }, interventions }));
  const targets = async () => (await text(page, "#interventions")).match(/(?<=client |like )\d+/g);
  await page.getByText("Client group 1", { exact: true }).click();
  await page.getByRole("button", { name: "Remove client group 1" }).dblclick();
  await settled(page);
  assert.equal(await page.locator("summary", { hasText: "Client group" }).count(), 2);
  assert.deepEqual(await targets(), ["1", "4", "3"]);
  assert.match(await text(page, "#notice"), /also removed 1 intervention, whose client is gone/);

  // A count that is refused on the way moves nobody.
  await enter(page, "workload.clients.0.count", "0");
  await enter(page, "workload.clients.0.count", "5");
  assert.deepEqual(await targets(), ["1", "6", "5"]);
  for (let edits = 0; edits < 3; edits += 1) await press(page, "Undo");
  assert.deepEqual(await targets(), ["1", "3", "6", "5"]);
});

test("a group that is added is open and in view, and a bad intervention is not added", async () => {
  const page = await open("#lesson=sandbox", { height: 600 });
  await press(page, "+ Timer");
  assert.ok(await isInView(page, '[name="workload.timers.1.every_us"]'));
  await typeOver(page.getByLabel("Bytes to send"), "0");
  await press(page, "Send bytes");
  assert.match(await text(page, "#problem"), /^Bytes to send: must be a whole number from 1 to/);
  assert.equal(await page.locator("#interventions li").count(), 0);
});

test("the Sandbox tab keeps its work, and undo and redo go through every change", async () => {
  const page = await open("#lesson=sandbox");
  /** @param {string} name @param {string} title */
  const visit = async (name, title) => {
    await page.locator("nav a", { hasText: name }).click();
    await page.getByRole("heading", { name: title, exact: true }).waitFor();
    await settled(page);
  };
  const seen = [await hashes(page)];
  await enter(page, "a.workers", "4");
  seen.push(await hashes(page));
  await visit("Sandbox", "Sandbox");
  assert.deepEqual(await hashes(page), seen[1]);
  await visit("Edge", "Edge and level triggering");
  seen.push(await hashes(page));
  await visit("Sandbox", "Sandbox");
  assert.deepEqual(await hashes(page), seen[1]);
  await press(page, "Start afresh");
  assert.deepEqual(await hashes(page), seen[0]);

  for (const expected of [1, 2, 1, 0]) {
    await key(page, "Control+z");
    assert.deepEqual(await hashes(page), seen[expected]);
  }
  assert.ok(await page.locator("#undo").isDisabled());
  await press(page, "Redo");
  assert.equal(await field(page, "a.workers").inputValue(), "4");
  await key(page, "Control+Shift+Z");
  assert.deepEqual(await hashes(page), seen[2]);
});
