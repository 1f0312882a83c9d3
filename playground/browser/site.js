// The built site as a whole.

import assert from "node:assert/strict";
import { readFileSync, renameSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { mended } from "../web/bodies.js";
import { ROOT, SITE, forgive, key, open, point, requests, settled, text } from "./harness.js";

test("the first load is at most 250 KiB gzipped", async (t) => {
  await open("");
  // Not every browser tells of a worker's requests.
  const asked = requests.map((url) => new URL(url).pathname.replace("/dist/", "") || "index.html");
  const names = new Set([...asked, "worker.js", "engine.js", "engine_bg.wasm", "icon.svg"]);
  assert.ok(names.has("catalog.json") && !names.has("source.js") && !names.has("engine.rest"));
  const sizes = [...names].map(
    (name) => gzipSync(readFileSync(join(ROOT, "dist", name)), { level: 9 }).length,
  );
  const kibibytes = sizes.reduce((sum, size) => sum + size) / 1024;
  t.diagnostic(`${kibibytes.toFixed(1)} KiB`);
  assert.ok(kibibytes <= 250);
});

test("the first lesson needs no more of the engine, and another waits until it has the rest", async () => {
  const rest = join(ROOT, "dist/engine.rest");
  renameSync(rest, `${rest}.away`);
  let page;
  try {
    page = await open("");
    await page.locator(".experiment").nth(1).click();
    await settled(page);
    await page.mouse.click(...(await point(page, 0.5, 0.9)));
    await page.locator("#detail", { hasText: "spinner" }).waitFor();
    await key(page, "ArrowRight");
    assert.ok(await page.locator("#problem").isHidden());

    await page.locator("#lessons a", { hasText: "Leader" }).click();
    await page.locator("#problem", { hasText: "engine.rest has status 404" }).waitFor();
    const before = await text(page, "#runs");
    await key(page, "Shift+ArrowRight");
    assert.notEqual(await text(page, "#runs"), before);
  } finally {
    renameSync(`${rest}.away`, rest);
    forgive(/status of 404/);
  }
  await page.locator("#lessons a", { hasText: "Leader" }).click();
  await page.locator("#state-a", { hasText: "leader, holds" }).waitFor();
});

test("parts of the engine from two builds are not joined", () => {
  const [first, rest] = ["engine_bg.wasm", "engine.rest"].map(
    (name) => new Uint8Array(readFileSync(join(ROOT, "dist", name))),
  );
  assert.ok(WebAssembly.validate(mended(first, rest)));
  rest[rest.length - 1] ^= 1;
  assert.throws(() => mended(first, rest), /reload the page/);
});

test("the page links to the API docs", async () => {
  const page = await open("");
  const href = await page.getByRole("link", { name: "API docs" }).getAttribute("href");
  assert.match(await (await fetch(SITE + href)).text(), /An event loop for servers/);
});

test("every item of the API docs that a step can link to is there", () => {
  const table = readFileSync(join(ROOT, "src/run/origin.rs"), "utf8");
  const links = [...table.matchAll(/"([\w/.]+\.html)(?:#([\w.]+))?"/g)];
  assert.ok(links.length > 20);
  for (const [link, page, anchor] of links) {
    const content = readFileSync(join(ROOT, "dist/api/bareloop", page), "utf8");
    assert.ok(!anchor || content.includes(`id="${anchor}"`), link);
  }
});
