// The controls do what a first-time visitor expects, and stay where they are.

/** @import { Page } from "playwright-core" */

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  catalog,
  cursor,
  enter,
  expectFailure,
  field,
  hashes,
  isInView,
  key,
  linkFor,
  open,
  point,
  press,
  settled,
  text,
} from "./harness.js";

const CHOSEN = ".experiment[aria-pressed=true]";

/** Opens a lesson by its tab. @param {Page} page @param {string} id */
async function goTo(page, id) {
  const lesson = catalog.lessons.find((each) => each.id === id);
  await page.locator("#lessons a", { hasText: lesson?.tab }).click();
  await page.getByRole("heading", { name: lesson?.title, exact: true }).waitFor({ timeout: 9000 });
  await settled(page);
}

test("an intervention leaves the lesson's text in place", async () => {
  const page = await open("#lesson=edge");
  await press(page, "Send bytes");
  assert.match(await text(page, CHOSEN), /buys A one more read.*You have intervened/s);
});

test("the step keys work after a click on a list or on the source", async () => {
  const page = await open("#lesson=edge");
  const steps = async () => {
    const before = await cursor(page);
    await key(page, "ArrowLeft");
    return (await cursor(page)) < before;
  };
  await page.locator("#speed").focus();
  await page.locator("#speed").selectOption("fast");
  assert.ok(await steps());
  assert.equal(await page.locator("#speed").inputValue(), "30");
  await page.locator("#source").scrollIntoViewIfNeeded();
  await page.locator("#source-a pre").click();
  assert.ok(await steps());
});

test("a link to another panel takes the focus there", async () => {
  const scenario = { workload: { clients: [{}] }, interventions: [{ at_ns: 300_000 }] };
  const page = await open(linkFor(scenario, 1_000_000));
  while (await page.locator("#run-b .origin").isHidden()) await key(page, "ArrowLeft");
  const focused = () => page.evaluate(() => document.activeElement?.id);
  await page.locator("#run-b .origin").press("Enter");
  assert.equal(await focused(), "source-b");
  await page.locator("#interventions button").first().press("Enter");
  assert.equal(await focused(), "run-a");
});

test("all of a lost request can be clicked, and its details go when the cursor does", async () => {
  // The client resets within 100 µs of asking, which is less than a pixel.
  const workload = { clients: [{ start_us: 50_000, work_us: 1000 }] };
  const interventions = [{ at_ns: 50_100_000, action: "reset" }];
  const page = await open(linkFor({ duration_us: 100_000, workload, interventions }));
  const [[left, top], [right]] = [await point(page, 0, 0), await point(page, 1, 0)];
  await page.mouse.click((left + 88 + right - 2) / 2 + 7, top + 30);
  await page.locator("#detail", { hasText: "client 0: lost" }).waitFor({ timeout: 9000 });
  await page.locator("#scrub").fill("1000");
  await settled(page);
  assert.equal(await text(page, "#detail"), "");
});

test("nothing moves while stepping", async () => {
  for (const [id, width] of /** @type {const} */ ([
    ["edge", 1440],
    ["stalled", 1024],
    ["workers", 390],
  ])) {
    const page = await open(`#lesson=${id}`, { width });
    await page.locator("#scrub").fill("0");
    const layouts = await page.evaluate(async () => {
      const seen = new Set();
      for (let step = 0; step < 120; step += 1) {
        document.getElementById(step % 4 ? "forward" : "turn")?.click();
        while (document.body.ariaBusy === "true") {
          await new Promise((resolve) => {
            new MutationObserver(resolve).observe(document.body, { attributes: true });
          });
        }
        const parts = document.querySelectorAll("#scrub, #run-b, #send, #state-b, #source");
        seen.add([...parts].map((it) => it.getBoundingClientRect().top + scrollY).join());
        for (const it of document.querySelectorAll(".sentence")) {
          if (it.scrollHeight > it.clientHeight + 1) seen.add(`cut off: ${it.textContent}`);
        }
      }
      return [...seen];
    });
    assert.equal(layouts.length, 1, `${id}: ${layouts.join("\n")}`);
  }
});

test("the next lesson opens with its timeline in view", async () => {
  const page = await open("#lesson=edge");
  await page.locator("#metrics").scrollIntoViewIfNeeded();
  await page.locator("#next").click();
  await page.locator("h1", { hasText: "io_ratio" }).waitFor();
  await settled(page);
  assert.ok(await isInView(page, "#run-a canvas"));
});

test("a lesson that failed to load can be tried again", async () => {
  const page = await open("#lesson=threads");
  await expectFailure(page, "lessons/edge.json", async () => {
    await page.locator("#lessons a", { hasText: "Edge" }).click();
    await page.locator("#problem", { hasText: "could not be fetched" }).waitFor();
  });
  await goTo(page, "edge");

  await expectFailure(page, "lessons/files.json", async () => {
    await page.evaluate((hash) => (location.hash = hash), linkFor({ lesson: "files" }));
    await page.locator("#lesson", { hasText: "could not be fetched" }).waitFor();
  });
  await press(page, "Try again");
  assert.match(await text(page, "#lesson"), /A regular file/);
});

test("a tab leads back to the experiment that was left in it", async () => {
  const page = await open("#lesson=edge");
  await page.locator(".experiment").nth(1).click();
  await settled(page);
  const [chosen, before] = [await text(page, CHOSEN), await hashes(page)];
  await goTo(page, "timers");
  await goTo(page, "edge");
  assert.deepEqual([await text(page, CHOSEN), await hashes(page)], [chosen, before]);
});

test("at 1024 px every tab is in view", async () => {
  const page = await open("", { width: 1024 });
  for (const place of catalog.lessons.keys()) {
    assert.ok(await isInView(page, `#lessons a:nth-child(${place + 1})`), `${place}`);
  }
});

test("the thin bars of many clients stand out from the page", async () => {
  const page = await open(linkFor({ workload: { clients: [{ count: 24, work_us: 100 }] } }));
  const darkest = await page
    .locator("#run-a canvas")
    .evaluate((/** @type {HTMLCanvasElement} */ it) => {
      const context = /** @type {CanvasRenderingContext2D} */ (it.getContext("2d"));
      const { data } = context.getImageData(400, 60, 1, 20);
      const reds = data.filter((_, index) => index % 4 === 0 && data[index + 3] > 200);
      return Math.min(...reds);
    });
  assert.ok(darkest < 128, `${darkest}`);
});

test("a lesson has a control for each group, which says whose it is", async () => {
  const page = await open("#lesson=workers");
  assert.match(
    await text(page, "#controls"),
    /Handler time\s+client 0.*Handler time\s+clients 1–5/s,
  );
  const before = await hashes(page);
  await enter(page, "workload.clients.1.work_us", "30");
  assert.notDeepEqual(await hashes(page), before);
  assert.equal(await field(page, "workload.clients.0.work_us").inputValue(), "400");
});
