// Changing a scenario, and taking it in and out of the page.

/** @import { Page } from "playwright-core" */

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import {
  IS_FIREFOX,
  ROOT,
  catalog,
  copiedLink,
  cursor,
  enter,
  hashes,
  linkFor,
  metrics,
  native,
  open,
  press,
  readJson,
  saved,
  settled,
  text,
} from "./harness.js";

/** @param {string} name */
const fixture = (name) => join(ROOT, "tests/fixtures", name);

/** Asserts that all of `part` is in `whole`. @param {any} whole @param {any} part */
function assertHolds(whole, part, path = "") {
  if (typeof part !== "object") return assert.equal(whole, part, path);
  for (const name of Object.keys(part)) assertHolds(whole[name], part[name], `${path}.${name}`);
}

/** Opens a file, and waits for words that it brings. @param {Page} page @param {string} name @param {string | Buffer} content @param {string} words */
async function openFile(page, name, content, words) {
  const file = { name, mimeType: "application/json", buffer: Buffer.from(content) };
  if (IS_FIREFOX) {
    // Its driver does not always tell of a second chooser in one page.
    await page.locator("#file").setInputFiles(file);
  } else {
    const [chooser] = await Promise.all([page.waitForEvent("filechooser"), press(page, "Open")]);
    await chooser.setFiles(file);
  }
  await page.getByText(words).waitFor();
  await settled(page);
}

test("each intervention forks the run, and the address restores them and the cursor", async () => {
  const page = await open("#lesson=workers");
  const seen = [await hashes(page)];
  await page.getByLabel("Client", { exact: true }).selectOption("client 1");
  for (const name of ["Send bytes", "Post a task", "Connect", "Reset"]) {
    await press(page, "Step forward");
    await press(page, name);
    seen.push(await hashes(page));
  }
  assert.equal(new Set(seen.flat()).size, 10);
  assert.deepEqual(seen[4], native(await saved(page, "Save"))["Trace hash"]);

  await press(page, "Next turn");
  const at = await cursor(page);
  await page.waitForURL((url) => url.hash.endsWith(`at=${at}`));
  assert.equal(await copiedLink(page), page.url());
  const parts = () =>
    Promise.all(["#interventions", "#states", "#runs"].map((it) => text(page, it)));
  const shown = await parts();
  await page.reload();
  await settled(page);
  assert.deepEqual([await hashes(page), await cursor(page), await parts()], [seen[4], at, shown]);

  await page.goBack();
  await page.locator(".hash", { hasText: seen[3][0] }).waitFor();
  await page.getByLabel("Undo this").nth(1).click();
  await settled(page);
  assert.deepEqual(await hashes(page), seen[1]);
});

test("bytes that are sent to a stalled edge buy it one more read", async () => {
  const page = await open("#lesson=edge");
  await press(page, "Send bytes");
  await page.locator("#scrub").fill("130000");
  await settled(page);
  assert.match(await text(page, "#state-a .stall"), /49,216 unread bytes/);
});

test("a link of version 1 opens whole, and its text stays text", async () => {
  const fragment = readFileSync(fixture("v1-link.txt"), "utf8").trim();
  const scenario = JSON.parse(new URLSearchParams(fragment.slice(1)).get("scenario") ?? "");
  const page = await open(fragment);
  assertHolds(readJson(await saved(page, "Save")), { ...scenario, version: 2 });
  assert.equal(await cursor(page), 200_000);
  assert.equal(await text(page, "#title"), scenario.title);
  assert.equal(await page.locator("#title *").count(), 0);
});

test("a file of version 1 opens whole, runs as it does natively, and fits in a link", async () => {
  const [page, path] = [await open(""), fixture("v1-every-field.json")];
  await openFile(page, "every.json", readFileSync(path), readJson(path).title);
  assert.deepEqual(await hashes(page), native(path)["Trace hash"]);
  await page.reload();
  await settled(page);
  assertHolds(readJson(await saved(page, "Save")), { ...readJson(path), version: 2 });
});

test("the sandbox has every setting, and its workload can be edited", async () => {
  const page = await open("#lesson=order");
  await press(page, "Open in the sandbox");
  for (const { key } of catalog.sections.find(({ name }) => name === "settings")?.fields ?? []) {
    assert.equal(await page.locator(`[name="a.${key}"], [name="b.${key}"]`).count(), 2, key);
  }
  await press(page, "+ Client group");
  await enter(page, "workload.clients.1.count", "3");
  await page.getByText("Client group 1", { exact: true }).click();
  await press(page, "Remove client group 1");
  await page.getByLabel("Server, A").selectOption("port");
  await settled(page);
  assert.deepEqual((await metrics(page)).Answered, ["3", "3"]);
  assert.ok(await page.getByLabel("io_ratio, A").isDisabled());
});

test("a refused file, change or run names its field, and the page keeps what it had", async () => {
  const page = await open("#lesson=sandbox");
  const [before, address] = [await hashes(page), page.url()];
  const endless = { version: 1, duration_us: 1_000_000, b: { server: "spin" } };
  /** @type {[string | Buffer, string][]} */
  const files = [
    [
      '{"version": 1, "a": {"cores": "<img src=x>"}}',
      'Cores, A (a.cores): must be a whole number from 1 to 16, not "<img src=x>"',
    ],
    ['{"version": 1,', "it is cut short"],
    ['{"version": 1,}', "not valid JSON"],
    [readFileSync(await saved(page, "Export run A for Perfetto")), "it is an exported trace"],
    [readFileSync(join(ROOT, "package.json")), "it is JSON, but not a scenario"],
    [" ".repeat(1 << 20), "larger than 64 KiB"],
    [JSON.stringify(endless), "Duration (duration_us): run B reaches the limit of 500,000 steps"],
  ];
  for (const [content, message] of files) {
    await openFile(page, "<i>mine.json", content, message);
    assert.match(await text(page, "#problem"), /^<i>mine.json was refused: /);
  }
  await enter(page, "a.io_ratio", "101");
  assert.match(await text(page, "#problem"), /^io_ratio, A: must be a whole number from 1 to 100/);
  assert.deepEqual([await hashes(page), page.url()], [before, address]);

  await enter(page, "a.io_ratio", "90");
  assert.ok(await page.locator("#problem").isHidden());
});

test("a refused link says why, opens the first lesson, and stays in the address bar", async () => {
  for (const [fragment, message] of [
    [linkFor({ seed: -1 }), "Seed (seed): must be a whole number"],
    [linkFor({ version: 3 }), "version: this release reads up to 2, not 3"],
    [linkFor({}).slice(0, 5), "it is cut short"],
    [linkFor({}).slice(0, 22), "it is cut short"],
    [linkFor({}).slice(0, 25), "it is cut short"],
    ["#lesson=absent", 'lesson: there is none called "absent"'],
    ["#lesson=edge&at=soon", "at: must be a whole number"],
  ]) {
    const page = await open(fragment);
    assert.ok((await text(page, "#problem")).includes(message), message);
    assert.equal(await text(page, "h1"), catalog.lessons[0].title);
    assert.equal(new URL(page.url()).hash, fragment);
  }
});

test("a link opens with the end of a sentence after it", async () => {
  const page = await open(`${linkFor({ title: "Mine." }, 1234)}.`);
  assert.deepEqual([await text(page, "#title"), await cursor(page)], ["Mine.", 1234]);
  await open("#lesson=edge).");
  assert.equal(await text(page, "h1"), "Edge and level triggering");
  assert.ok(await page.locator("#problem").isHidden());
});

test("a run's trace exports in the format that Perfetto reads", async () => {
  const page = await open("#lesson=edge");
  /** @type {{name: string, ph: string}[]} */
  const events = readJson(await saved(page, "Export run B for Perfetto")).traceEvents;
  assert.equal(events.filter(({ name, ph }) => name === "recv" && ph === "X").length, 8);
});

test("with faults on, each seed gives its own trace, and the native one", async () => {
  const seen = [];
  for (const seed of [1, 2, 3]) {
    const page = await open(
      linkFor({
        seed,
        machine: { faults: true },
        workload: { clients: [{ count: 6, requests: 8, jitter_us: 40, request_bytes: 3000 }] },
        a: { workers: 2 },
        b: { server: "port", backend: "kqueue" },
      }),
    );
    seen.push(...(await hashes(page)));
    assert.deepEqual(seen.slice(-2), native(await saved(page, "Save"))["Trace hash"]);
  }
  assert.equal(new Set(seen).size, 6);
});
