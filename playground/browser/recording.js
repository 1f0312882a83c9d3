// Opening a recording.

/** @import { Page } from "playwright-core" */

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import {
  BINARIES,
  SCRATCH,
  SERVER_RECORDING,
  hashes,
  open,
  press,
  requests,
  text,
} from "./harness.js";

const [BLOCK_SIZE, EVENTS_IN_A_BLOCK] = [4096, 506];

/** A million events in version 1 of the format. Halfway, a read's handler blocks for 50 ms on fd 9. */
function busyRecording() {
  /** @type {number[]} */
  const words = [];
  let now = 1000;
  /** @param {number} kind @param {number} subject @param {number} value */
  const add = (kind, subject, value) => words.push(kind + subject * 256, value);
  for (let turn = 0; words.length < 2_000_000; turn += 1) {
    const subject = 1 + (turn === 70_000 ? 9 : 10 + (turn % 8));
    add(66, 0, 0);
    add(1, 1, now);
    add(2, 1, (now += 4000));
    add(67, subject, 64);
    add(37, subject, (now += 1000));
    add(3, 0, (now += turn === 70_000 ? 50e6 : 2000));
    add(68, subject, 64);
  }
  const blocks = Math.ceil(words.length / 2 / EVENTS_IN_A_BLOCK);
  const file = Buffer.alloc((1 + blocks) * BLOCK_SIZE);
  file.write("\x89bareloop-rec\r\n\x1a\x01", "latin1");
  for (let block = 0; block < blocks; block += 1) {
    const at = (1 + block) * BLOCK_SIZE;
    const own = words.slice(block * 2 * EVENTS_IN_A_BLOCK, (block + 1) * 2 * EVENTS_IN_A_BLOCK);
    file.writeUInt32LE(block, at + 4);
    file.writeUInt32LE(own.length / 2, at + 12);
    file.write("<i>loop", at + 16);
    own.forEach((word, index) => file.writeUInt32LE(word, at + 48 + 4 * index));
  }
  return file;
}

/** A loop that waits while its process is stopped, from 100 to 400 ms. Its file is still being written. */
function stoppedRecording() {
  /** @param {number} kind @param {number} subject @param {number} millis */
  const event = (kind, subject, millis) => [kind + subject * 256, millis * 1e6];
  const watchdog = [...event(11, 0, 100), ...event(12, 0, 400)];
  const loop = [...event(1, 1, 0), ...event(2, 1, 400)];
  const file = Buffer.alloc(3 * BLOCK_SIZE);
  /** @param {number} at @param {number[]} words */
  const put = (at, words) => words.forEach((it, index) => file.writeUInt32LE(it, at + 4 * index));
  file.write("\x89bareloop-rec\r\n\x1a", "latin1");
  put(16, [2, 2, 2, 0, 500e6]);
  put(56, [2, 0, 0, 2, 1, 0, 2]);
  [watchdog, loop].forEach((words, lane) => {
    const sum = words.reduce((total, word) => total + word, lane);
    put((1 + lane) * BLOCK_SIZE, [lane, 0, 0, 2 + ((sum ^ (sum >>> 16)) & 0xffff) * 0x10000]);
    put((1 + lane) * BLOCK_SIZE + 48, words);
  });
  return file;
}

/** @param {Page} page @param {string} name @param {Buffer} content */
async function choose(page, name, content) {
  const path = join(SCRATCH, name);
  writeFileSync(path, content);
  await page.locator("#file").setInputFiles(path);
  return path;
}

test("a million events open, and a blocked handler is named as explain names it", async () => {
  const page = await open("");
  const path = await choose(page, "busy.rec", busyRecording());
  const stall = page.locator("#stalls button");
  assert.match(await stall.innerText(), /^50 ms at 490.\d+ ms, thread <i>loop: .* on fd 9$/);
  const explained = execFileSync(join(BINARIES, "bareloop-playground"), [
    "explain",
    path,
  ]).toString();
  assert.ok(explained.includes(await stall.innerText()));
  assert.ok(explained.includes(await text(page, "#recording .headline")));

  // The jump puts the stall in the middle of the timeline.
  await stall.click();
  await page.locator("#history", { hasText: "The connection on fd 9" }).waitFor();
  assert.match(await text(page, "#history"), /64 bytes/);
  const canvas = page.locator("#recording .lanes canvas");
  const { width = 0 } = (await canvas.boundingBox()) ?? {};
  await canvas.click({ position: { x: width / 2, y: 5 } });
  await page.getByText("Nothing is recorded there.").waitFor();
  await canvas.click({ position: { x: width / 2, y: 40 } });
  await page.locator("#recording .sentence", { hasText: await stall.innerText() }).waitFor();
  assert.ok(requests.every((url) => !url.includes("busy")));
});

test("a stop of the process is listed, and has a lane of its own", async () => {
  const page = await open("");
  await choose(page, "stopped.rec", stoppedRecording());
  const stall = page.locator("#stalls button");
  assert.match(await stall.innerText(), /^290 ms at 110 ms: the process did not run/);
  assert.match(await text(page, "#recording .remark"), /Events after 500 ms may be missing/);

  await stall.click();
  const canvas = page.locator("#recording .lanes canvas");
  await canvas.press("ArrowDown");
  await page.locator("#recording .sentence", { hasText: "not counting up to 300 ms" }).waitFor();
  await canvas.press("ArrowDown");
  await page.locator("#recording .sentence", { hasText: await stall.innerText() }).waitFor();
});

test("a real server's recording opens when it is dropped, even cut short, and closes again", async () => {
  const page = await open("#lesson=edge");
  const before = await hashes(page);
  // It has been writing since before the browser started.
  const bytes = readFileSync(SERVER_RECORDING);
  await page.evaluate(
    (content) => {
      const dataTransfer = new DataTransfer();
      dataTransfer.items.add(new File([new Uint8Array(content)], "http.rec.old"));
      const drop = Object.defineProperty(new Event("drop", { bubbles: true }), "dataTransfer", {
        value: dataTransfer,
      });
      document.body.dispatchEvent(drop);
    },
    [...bytes.subarray(0, Math.min(bytes.length, 3 * BLOCK_SIZE) - 8)],
  );
  assert.match(await text(page, "#recording .remark"), /cut short/);
  assert.match(await text(page, "#counts"), /Turns\s+\d/);
  assert.ok(await page.locator("main").isHidden());
  await press(page, "Close");
  assert.deepEqual([await page.locator("main").isVisible(), await hashes(page)], [true, before]);
});

test("a recording that is refused says why, and the page keeps what it had", async () => {
  const page = await open("");
  const later = Buffer.alloc(BLOCK_SIZE);
  later.write("\x89bareloop-rec\r\n\x1a\x03", "latin1");
  await choose(page, "later.bin", later);
  await page.getByText("later.bin was refused: the recording has version 3").waitFor();
  await choose(page, "notes.rec", Buffer.from("notes"));
  await page.getByText("notes.rec was refused: this is not a bareloop recording").waitFor();
  assert.ok(await page.locator("main").isVisible());
});
