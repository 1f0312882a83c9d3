// Every lesson, as a visitor meets it.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import {
  ROOT,
  catalog,
  cursor,
  enter,
  hashes,
  isInView,
  key,
  metrics,
  native,
  open,
  press,
  readJson,
  saved,
  settled,
  text,
} from "./harness.js";

/**
 * For each experiment, a row of the results, and the run in which it is at least a tenth larger,
 * or `null` if it is in neither.
 * @type {Record<string, [label: string, run: number | null][]>}
 */
const OUTCOMES = {
  threads: [
    ["Wakeups", 0],
    ["CPU", 0],
  ],
  edge: [
    ["Answered", 1],
    ["Answered", 1],
  ],
  ratio: [
    ["Latency p99", 0],
    ["Latency p99", 0],
    ["Latency p99", 0],
  ],
  timers: [["CPU", 1]],
  wakeups: [
    ["Wake syscalls", 0],
    ["Syscalls", 0],
  ],
  order: [["Lost", 0]],
  workers: [
    ["Latency p50", 0],
    ["Lost", 0],
  ],
  leader: [["Latency p99", 1]],
  files: [["Latency p90", 0]],
  backpressure: [
    ["Peak queued", 0],
    ["Lost", 0],
  ],
  stalled: [
    ["Answered", 1],
    ["Peers cut", 0],
  ],
  outage: [["Lost", 0]],
  subscriber: [
    ["Peers cut", 1],
    ["Messages skipped", 1],
  ],
  endings: [
    ["Lost", 0],
    ["Lost with a clean end", 0],
  ],
  pollers: [["Syscalls", null]],
  sandbox: [["Wakeups", 1]],
};

/** @param {string} shown */
const amount = (shown) => parseFloat(shown.replaceAll(",", "")) * (shown.endsWith("ms") ? 1000 : 1);

for (const { id } of catalog.lessons) {
  /** @type {import("../web/types.js").Lesson} */
  const lesson = readJson(join(ROOT, "dist/lessons", `${id}.json`));
  test(`${lesson.id} has its outcome and its native hashes, and can be stepped back`, async () => {
    const page = await open(`#lesson=${lesson.id}`);
    assert.equal(await text(page, "h1"), lesson.title);

    for (const number of lesson.experiments.keys()) {
      if (number > 0) await page.locator(".experiment").nth(number).click();
      await settled(page);
      const [shown, expected] = [await metrics(page), native(await saved(page, "Save"))];
      assert.deepEqual(await hashes(page), expected["Trace hash"]);
      for (const [label, pair] of Object.entries(shown)) assert.deepEqual(pair, expected[label]);
      const [label, larger] = OUTCOMES[lesson.id][number];
      const amounts = shown[label].map(amount);
      const isLarger = [0, 1].map((run) => amounts[run] > 1.1 * amounts[1 - run]);
      assert.deepEqual(isLarger, [larger === 0, larger === 1], label);

      await press(page, "Step back");
      const view = async () => [
        await cursor(page),
        await text(page, "#runs"),
        await text(page, "#states"),
      ];
      const before = await view();
      await key(page, "ArrowRight");
      assert.notDeepEqual(await view(), before);
      await key(page, "ArrowLeft");
      assert.deepEqual(await view(), before);
    }
  });
}

test("on a phone in the dark, each lesson fits, has the site's purpose, and leads to the next", async () => {
  const page = await open("", { width: 390, colorScheme: "dark" });
  assert.ok(await isInView(page, ".tagline"));
  for (const lesson of catalog.lessons) {
    if (lesson !== catalog.lessons[0])
      await page.getByRole("link", { name: `Next: ${lesson.title}` }).click();
    await page.getByRole("heading", { name: lesson.title, exact: true }).waitFor();
    await settled(page);
    assert.ok((await page.evaluate(() => document.documentElement.scrollWidth)) <= 390, lesson.id);
  }
  const background = await page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  assert.ok(background.match(/\d+/g)?.every((level) => Number(level) < 64));
});

test("a stall shows both sides, and the lesson's control ends it", async () => {
  const page = await open("#lesson=edge");
  assert.match(await text(page, "#state-a .stall"), /57,344 unread bytes.*nothing left to read/s);
  assert.match(
    await text(page, "#state-a tr.stream"),
    /client 0\s+selector\s+57,344\s+0\s+R\s+edge/,
  );
  await page.getByLabel("Read until EAGAIN, A").check();
  await settled(page);
  assert.equal(await page.locator(".stall").count(), 0);
  assert.deepEqual((await metrics(page)).Answered, ["1", "1"]);
});

test("the state has the token, the gate, the timers and each poller's log", async () => {
  const page = await open("#lesson=leader");
  assert.match(await text(page, "#state-a .threads"), /leader, holds ◆/);
  await page.getByRole("link", { name: "kqueue" }).click();
  await page.locator("#state-b .log", { hasText: "kevent(4, +changes)" }).waitFor();
  assert.match(await text(page, "#state-a .log"), /epoll_ctl\(8, ADD\) = 0/);
  assert.match(await text(page, "#state-a .threads"), /timers\s+460 µs\s+gate\s+asleep/);
});

test("an experiment that is changed loses its explanation, until it is restored", async () => {
  const page = await open("#lesson=ratio");
  const chosen = ".experiment[aria-pressed=true]";
  const [explained, before] = [await text(page, chosen), await hashes(page)];
  assert.match(explained, /^10 against 50\s+200 tasks arrive/);
  await enter(page, "a.io_ratio", "90");
  assert.match(await text(page, chosen), /^10 against 50\s+Changed, so its explanation no longer/);
  await enter(page, "a.io_ratio", "10");
  assert.equal(await text(page, chosen), explained);

  await press(page, "Post a task");
  assert.match(await text(page, chosen), /You have intervened/);
  await page.locator(chosen).click();
  await settled(page);
  assert.deepEqual([await text(page, chosen), await hashes(page)], [explained, before]);
});
