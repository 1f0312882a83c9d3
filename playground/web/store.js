// What the page is showing: the draft, the runs, the cursor, the zoom and the selected span.
//
// Invariants: an edit changes the draft at once, and stays in it even if it cannot run. `overview`
// is always of a scenario that ran. A file or a link that is refused changes nothing.

/** @import { Draft } from "./draft.js" */
/** @import { Catalog, Entry, Lesson, Overview, Problem, Scenario, Selection, State, View } from "./types.js" */

import { ask } from "./client.js";
import { draftOf, edited } from "./draft.js";
import { clamp, count } from "./numbers.js";
import { describeProblem, isSame, lessonOf } from "./scenario.js";
import { Viewport } from "./viewport.js";

const WHOLE = { start: 0, end: Infinity };
const MAX_UNDO_STEPS = 500;

/** @param {string} text */
export const encode = (text) => new TextEncoder().encode(text);

export class Store extends Viewport {
  /** Set by the first `load`, before any topic that needs it. @type {Overview} */
  overview = /** @type {never} */ (undefined);
  /** Set with it. @type {Draft} */
  draft = /** @type {never} */ (undefined);
  /** The overview's lesson, set with it. @type {Lesson} */
  lesson = /** @type {never} */ (undefined);
  /** Why the draft cannot run. @type {Problem | null} */
  refusal = null;
  /** What the last edit did besides what was asked. */
  notice = "";
  /** Both runs at the cursor, a moment behind it. @type {State[]} */
  states = [];
  /** @type {Selection | null} */
  selection = null;
  problem = "";
  /** The loads that have yet to finish. */
  loads = 0;

  #queue = Promise.resolve(true);
  #isAsking = false;
  /** @type {Draft[]} */
  #past = [];
  /** @type {Draft[]} */
  #future = [];
  /** The last draft that was given to the engine. @type {Draft | undefined} */
  #tried;
  /** Those that have been fetched, by id. @type {Map<string, Lesson>} */
  #lessons = new Map();

  /** @param {Catalog} catalog */
  constructor(catalog) {
    super();
    this.catalog = catalog;
    this.on(["cursor"], () => this.#catchUp());
    this.on(["cursor"], () => this.#dropSelection());
  }

  get scenario() {
    return this.overview.scenario;
  }

  get end() {
    return this.scenario.duration_us * 1000;
  }

  /** The experiment that the scenario began as, if any. */
  get experiment() {
    return this.lesson.experiments.find(({ scenario }) => scenario.title === this.scenario.title);
  }

  /** Whether the scenario is other than an experiment as it was written. */
  get isChanged() {
    return !isSame(this.scenario, this.experiment?.scenario);
  }

  /** Whether it differs from that only by interventions, which leave its explanation standing. */
  get isForked() {
    const written = this.experiment?.scenario;
    const forked = { ...this.scenario, interventions: written?.interventions };
    return this.isChanged && isSame(forked, written);
  }

  get canUndo() {
    return this.#past.length > 0;
  }

  get canRedo() {
    return this.#future.length > 0;
  }

  /** Whether all that is shown has caught up with what was asked for. */
  get isSettled() {
    return this.loads === 0 && !this.#isAsking;
  }

  /** @param {string} problem An empty one clears it. */
  report(problem) {
    this.problem = problem;
    this.tell("problem");
  }

  /**
   * Runs a scenario file, and makes it the draft. Resolves to false if it is refused.
   * @param {Uint8Array} file
   * @param {string} origin How a message names the file.
   * @param {number} cursor
   * @param {View} [view] The whole run, unless it is given.
   */
  load(file, origin, cursor, view = WHOLE) {
    return this.#enqueue(() => this.#load(file, origin, cursor, view));
  }

  /** Runs a lesson's experiment as it was written. @param {Entry} entry */
  open(entry, experiment = 0) {
    return this.#enqueue(async () => {
      const lesson = await this.#fetch(entry).catch(() =>
        this.report("The lesson could not be fetched."),
      );
      if (!lesson) return false;
      const { scenario, cursor_us } = lesson.experiments[experiment];
      return this.#load(encode(JSON.stringify(scenario)), "The lesson", cursor_us * 1000, WHOLE);
    });
  }

  /** Tries again to fetch the text of a lesson whose runs are shown without it. */
  refetch() {
    return this.#enqueue(async () => {
      await this.#findLesson(this.overview);
      this.#adopt(this.overview, this.cursor, this.view);
      return true;
    });
  }

  /** Changes the draft, and runs it. @param {(it: Scenario) => void} change */
  edit(change, notice = "") {
    const { draft, orphans } = edited(this.catalog, this.draft, change);
    const removal = `That also removed ${count(orphans, "intervention")}, whose client is gone.`;
    this.#remember(draft, orphans > 0 ? removal : notice);
    this.#runDraft();
  }

  /** Drops the changes that could not run. */
  putBack() {
    this.#remember(draftOf(this.scenario), "");
    this.#runDraft();
  }

  undo() {
    this.#travel(this.#past, this.#future);
  }

  redo() {
    this.#travel(this.#future, this.#past);
  }

  /** Resolves once all that the user has entered has run, or been refused. */
  async finished() {
    this.tell("commit");
    while (this.loads > 0) await this.#queue;
  }

  /** Resolves once there are states to show. */
  async shown() {
    if (this.states.length > 0) return;
    await new Promise((resolve) => this.on(["states"], () => resolve(null)));
  }

  /** @param {Draft[]} from @param {Draft[]} to */
  #travel(from, to) {
    this.tell("commit");
    const draft = from.pop();
    if (!draft) return;
    to.push(this.draft);
    [this.draft, this.notice] = [draft, ""];
    this.tell("draft");
    this.#runDraft();
  }

  /** @param {Draft} draft @param {string} notice */
  #remember(draft, notice) {
    if (isSame(draft, this.draft)) return;
    if (this.draft) this.#past = [...this.#past.slice(1 - MAX_UNDO_STEPS), this.draft];
    [this.draft, this.notice, this.#future] = [draft, notice, []];
    this.tell("draft");
  }

  /** @param {Entry} entry */
  async #fetch(entry) {
    const known = this.#lessons.get(entry.id);
    if (known) return known;
    /** @type {Lesson} */
    const lesson = await (await fetch(`lessons/${entry.id}.json`)).json();
    this.#lessons.set(entry.id, lesson);
    return lesson;
  }

  /** @param {Uint8Array} file @param {string} origin @param {number} cursor @param {View} view */
  async #load(file, origin, cursor, view) {
    const overview = await ask("load", file).catch((/** @type {Problem} */ problem) => {
      this.report(`${origin} was refused: ${describeProblem(this.catalog, problem, true)}`);
    });
    if (!overview) return false;
    await this.#findLesson(overview);
    this.#remember(draftOf(overview.scenario), "");
    this.#tried = this.draft;
    this.#adopt(overview, cursor, view);
    return true;
  }

  /** The engine has the runs by now, so they are shown even if their text cannot be. @param {Overview} overview */
  async #findLesson({ scenario }) {
    const entry = lessonOf(this.catalog, scenario);
    const text = "This lesson's text could not be fetched.";
    const bare = { ...entry, text, experiments: [], headlines: [], panel: "threads" };
    this.lesson = await this.#fetch(entry).catch(() => bare);
  }

  /** It runs the draft as it is when its turn comes, so quick edits build no backlog. */
  #runDraft() {
    this.#enqueue(async () => {
      if (this.#tried === this.draft) return true;
      this.#tried = this.draft;
      const file = encode(JSON.stringify(this.draft.scenario));
      const overview = await ask("load", file).catch((/** @type {Problem} */ problem) => {
        this.refusal = problem;
        const why = describeProblem(this.catalog, problem, false);
        this.report(`${why}. Until that is put right, the page shows the last settings that ran.`);
      });
      if (!overview) return false;
      await this.#findLesson(overview);
      const keepsView = overview.scenario.duration_us === this.scenario.duration_us;
      this.#adopt(overview, this.cursor, keepsView ? this.view : WHOLE);
      return true;
    });
  }

  /** Each job waits for the one before. @param {() => Promise<boolean>} job */
  #enqueue(job) {
    this.loads += 1;
    this.tell("busy");
    this.#queue = this.#queue.then(job).finally(() => {
      this.loads -= 1;
      this.tell("busy");
    });
    return this.#queue;
  }

  /** @param {Overview} overview @param {number} cursor @param {View} view */
  #adopt(overview, cursor, { start, end }) {
    [this.overview, this.selection, this.refusal] = [overview, null, null];
    this.cursor = clamp(cursor, 0, this.end);
    this.view = this.fitted(start, end - start);
    this.report("");
    this.tell("overview", "view", "selection", "cursor");
  }

  /** One question at a time, so that a fast scrub skips positions and builds no backlog. */
  async #catchUp() {
    if (this.#isAsking) return;
    this.#isAsking = true;
    this.tell("busy");
    for (let at, overview; at !== this.cursor || overview !== this.overview;) {
      [at, overview] = [this.cursor, this.overview];
      const states = await ask("states", at).catch((/** @type {Problem} */ { reason }) =>
        this.report(`This step cannot be shown: ${reason}`),
      );
      if (!states || overview !== this.overview) continue;
      this.states = states;
      this.tell("states");
    }
    this.#isAsking = false;
    this.tell("busy");
  }

  /** A span is selected only while the cursor is on it. */
  #dropSelection() {
    if (!this.selection) return;
    const { run, lane, span } = this.selection;
    const { spans } = this.overview.runs[run].timeline.lanes[lane];
    if (this.cursor < spans[span * 4] || this.cursor > spans[span * 4 + 1]) this.select(null);
  }

  /** @param {Selection | null} selection */
  select(selection) {
    this.selection = selection;
    this.tell("selection");
  }
}
