// The built site as a whole.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { ROOT, SITE, open, requests } from "./harness.js";

test("the first load is at most 320 KiB gzipped", async (t) => {
  await open("");
  // Not every browser tells of a worker's requests.
  const asked = requests.map((url) => new URL(url).pathname.replace("/dist/", "") || "index.html");
  const names = new Set([...asked, "worker.js", "engine.js", "engine_bg.wasm", "icon.svg"]);
  assert.ok(names.has("catalog.json") && !names.has("source.js"));
  const sizes = [...names].map(
    (name) => gzipSync(readFileSync(join(ROOT, "dist", name)), { level: 9 }).length,
  );
  const kibibytes = sizes.reduce((sum, size) => sum + size) / 1024;
  t.diagnostic(`${kibibytes.toFixed(1)} KiB`);
  assert.ok(kibibytes <= 320);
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
