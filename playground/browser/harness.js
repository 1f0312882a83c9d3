// The built site, served under a sub-path on loopback, and a real browser to open it in.

/** @import { Page } from "playwright-core" */

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { after, afterEach } from "node:test";
import { setTimeout } from "node:timers/promises";
import { chromium, firefox } from "playwright-core";

export const ROOT = resolve(import.meta.dirname, "..");
export const BINARIES = resolve(ROOT, "..", process.env.CARGO_TARGET_DIR ?? "target", "debug");

/** @type {import("../web/types.js").Catalog} */
export const catalog = JSON.parse(readFileSync(join(ROOT, "dist/catalog.json"), "utf8"));

export const SCRATCH = mkdtempSync(join(tmpdir(), "playground-"));
/** The server records itself, which gives the tests a real recording. */
export const SERVER_RECORDING = join(SCRATCH, "http.rec");

const server = spawn(join(BINARIES, "http"), [
  "--root",
  ROOT,
  "--listen",
  "127.0.0.1:0",
  "--record",
  SERVER_RECORDING,
]);
process.on("exit", () => server.kill("SIGKILL"));
const [announcement] = await once(createInterface(server.stdout), "line");
export const SITE = `http://${announcement.replace("listening on ", "")}/dist/`;

export const IS_FIREFOX = process.env.TEST_BROWSER === "firefox";
const downloadsPath = mkdtempSync(join(SCRATCH, "downloads-"));
/** @type {import("playwright-core").Browser[]} */
const browsers = [];
after(async () => {
  await Promise.all(browsers.map((browser) => browser.close()));
  server.kill("SIGKILL");
  rmSync(SCRATCH, { recursive: true, force: true });
});

/** Waits until the page shows all that it has been asked for. @param {Page} page */
export const settled = (page) => page.waitForFunction(() => document.body.ariaBusy === "false");

/** The files that the page has asked for since it was opened. @type {string[]} */
export const requests = [];
/** @type {string[]} */
const faults = [];
afterEach(() => assert.deepEqual(faults.splice(0), []));

/** Lets a test have the errors that it has caused on purpose. @param {RegExp} expected */
export const forgive = (expected) =>
  faults.push(...faults.splice(0).filter((fault) => !expected.test(fault)));

/** @param {Record<string, number>} firefoxUserPrefs */
async function launch(firefoxUserPrefs = {}) {
  const { FIREFOX = "/usr/bin/firefox-esr", CHROMIUM = "/usr/bin/chromium" } = process.env;
  // This channel drives a stock Firefox, through WebDriver BiDi.
  const browser = await (IS_FIREFOX
    ? firefox.launch({
        channel: "moz-firefox",
        executablePath: FIREFOX,
        downloadsPath,
        // The panel of downloads would take the focus from the page.
        firefoxUserPrefs: { ...firefoxUserPrefs, "browser.download.alwaysOpenPanel": false },
      })
    : chromium.launch({ executablePath: CHROMIUM, downloadsPath }));
  browsers.push(browser);
  const tab = await browser.newPage();
  tab.on("pageerror", (error) => faults.push(error.message));
  tab.on("console", (it) => ["error", "warning"].includes(it.type()) && faults.push(it.text()));
  tab.on("request", (it) => (it.url().startsWith(SITE) ? requests : faults).push(it.url()));
  return tab;
}

// A new tab costs seconds, so the tests take turns in one.
const usualTab = await launch();
/** Firefox cannot be told to emulate media, so a second one has them as preferences. @type {Promise<Page>} */
let darkAndStillTab;
const DARK_AND_STILL = {
  "layout.css.prefers-color-scheme.content-override": 0,
  "ui.prefersReducedMotion": 1,
};

/**
 * Loads the site afresh. The test fails if the page logs an error or asks for anything elsewhere.
 * @param {string} fragment
 * @param {{width?: number, height?: number, colorScheme?: "dark", reducedMotion?: "reduce"}} options
 */
export async function open(fragment, { width = 1440, height = 900, ...media } = {}) {
  const needsPreferences = IS_FIREFOX && Object.keys(media).length > 0;
  const tab = needsPreferences ? await (darkAndStillTab ??= launch(DARK_AND_STILL)) : usualTab;
  await tab.setViewportSize({ width, height });
  await tab.emulateMedia({ colorScheme: "light", reducedMotion: "no-preference", ...media });
  requests.length = 0;
  // An address that differed only in its fragment would keep the document.
  await tab.goto(`${SITE}${tab.url().includes("index.html") ? "" : "index.html"}${fragment}`);
  // Firefox may have left the focus outside the page.
  await tab.bringToFront();
  await settled(tab);
  return tab;
}

/** The fragment for a scenario. @param {object} scenario */
export const linkFor = (scenario, at = 0) =>
  `#${new URLSearchParams({ scenario: JSON.stringify({ version: 1, ...scenario }), at: `${at}` })}`;

/** @param {Page} page @param {string} name */
export async function press(page, name) {
  await page.getByRole("button", { name, exact: true }).click();
  await settled(page);
}

/** @param {Page} page @param {string} name */
export async function key(page, name) {
  await page.keyboard.press(name);
  await settled(page);
}

/** Types over a number, and leaves it unfinished. @param {import("playwright-core").Locator} input @param {string} text */
export async function typeOver(input, text) {
  await input.press("ControlOrMeta+a");
  await (text === "" ? input.press("Backspace") : input.pressSequentially(text));
}

/** Changes a number, as by typing it. @param {Page} page @param {string} path @param {string} text */
export async function enter(page, path, text) {
  await typeOver(field(page, path), text);
  await key(page, "Enter");
}

/** Presses a button, and gives the path of the file that it saves. @param {Page} page @param {string} name */
export async function saved(page, name) {
  // Firefox does not tell its driver of a download from a blob, so this watches the folder.
  for (const old of readdirSync(downloadsPath)) rmSync(join(downloadsPath, old));
  await press(page, name);
  for (let tries = 0; tries < 1500; tries += 1) {
    const [first, ...others] = readdirSync(downloadsPath).map((file) => join(downloadsPath, file));
    const isWhole = first && others.length === 0 && !/\.(part|crdownload)$/.test(first);
    if (isWhole && readFileSync(first).length > 0) return first;
    await setTimeout(20);
  }
  throw new Error(`${name} saved nothing`);
}

/** Presses Copy link, and gives what a paste then gives. @param {Page} page */
export async function copiedLink(page) {
  await press(page, "Copy link");
  await page.getByText("Copied ✓").waitFor();
  await page.evaluate(() =>
    document.body.appendChild(document.createElement("textarea")).focus({ preventScroll: true }),
  );
  await page.keyboard.press("ControlOrMeta+v");
  await page.waitForFunction(() => document.querySelector("textarea")?.value);
  const link = await page.locator("textarea").inputValue();
  await page.locator("textarea").evaluate((it) => it.remove());
  return link;
}

/** @param {string} path */
export const readJson = (path) => JSON.parse(readFileSync(path, "utf8"));

/** @param {Page} page @param {string} path */
export const field = (page, path) => page.locator(`[name="${path}"]`);

/** Whether all of an element is in the window, with nothing over its middle. @param {Page} page @param {string} selector */
export const isInView = (page, selector) =>
  page.locator(selector).evaluate((it) => {
    const { top, bottom, left, right } = it.getBoundingClientRect();
    const over = document.elementFromPoint(
      (left + Math.min(right, left + 80)) / 2,
      (top + bottom) / 2,
    );
    return top >= 0 && bottom <= innerHeight + 1 && it.contains(over);
  });

/** A point on run A's timeline, as shares of the canvas. @param {Page} page @param {number} x @param {number} y */
export async function point(page, x, y) {
  const box = await page.locator("#run-a canvas").boundingBox();
  assert.ok(box);
  return /** @type {const} */ ([
    Math.round(box.x + x * box.width),
    Math.round(box.y + y * box.height),
  ]);
}

/** @param {Page} page */
export const cursor = async (page) => Number(await page.locator("#scrub").inputValue());

/** @param {Page} page */
export const hashes = (page) => page.locator(".hash").allTextContents();

/** @param {Page} page @param {string} selector */
export const text = (page, selector) => page.locator(selector).innerText();

/** The results table: each label with A's text and B's. @param {Page} page @returns {Promise<Record<string, string[]>>} */
export async function metrics(page) {
  const rows = await page.locator("#metrics tbody tr").allInnerTexts();
  return Object.fromEntries(rows.map((row) => row.split("\t")).map(([it, ...pair]) => [it, pair]));
}

/** The same from the command line, with `Trace hash`. @param {string} file @returns {Record<string, string[]>} */
export function native(file) {
  const output = execFileSync(join(BINARIES, "bareloop-playground"), ["run", file]).toString();
  const rows = output
    .trimEnd()
    .split("\n")
    .slice(2)
    .filter((line) => !line.startsWith("Injected"))
    .map((line) => line.split(/ {2,}/));
  return Object.fromEntries(rows.map(([label, ...pair]) => [label, pair]));
}

/**
 * Moves fingers along one line, each from its first x to its second.
 * @param {Page} page @param {number} y @param {[from: number, to: number][]} fingers
 */
export async function touch(page, y, fingers) {
  const session = await page.context().newCDPSession(page);
  const at = (/** @type {number} */ share) =>
    fingers.map(([from, to], id) => ({ id, x: from + (to - from) * share, y }));
  await session.send("Input.dispatchTouchEvent", { type: "touchStart", touchPoints: at(0) });
  for (const share of [0.3, 0.6, 1]) {
    await session.send("Input.dispatchTouchEvent", { type: "touchMove", touchPoints: at(share) });
  }
  await session.send("Input.dispatchTouchEvent", { type: "touchEnd", touchPoints: [] });
  await session.detach();
}

/**
 * Has the page's own `fetch` of one file fail, as it does with no network, for as long as `action` takes.
 * @param {Page} page @param {string} path @param {() => Promise<void>} action
 */
export async function expectFailure(page, path, action) {
  const restore = await page.evaluateHandle((lost) => {
    const { fetch } = window;
    window.fetch = (url) => (url === lost ? Promise.reject(new TypeError("offline")) : fetch(url));
    return () => void (window.fetch = fetch);
  }, path);
  await action();
  await restore.evaluate((it) => it());
}
