// The row of lessons, and the open one's text and experiments.

/** @import { Experiment } from "./types.js" */
/** @import { Store } from "./store.js" */

import { button, byId, fill, html, prose } from "./dom.js";
import { linkTo } from "./link.js";

const CHANGED = "Changed, so its explanation no longer applies. Click to restore it.";
const FORKED = "You have intervened, so the runs may now end otherwise. Click to restore them.";

/** @param {Store} store @param {Experiment} experiment */
function experimentButton(store, experiment) {
  const isChosen = experiment === store.experiment;
  return button(
    { class: "experiment", "aria-pressed": String(isChosen) },
    () => store.open(store.lesson, store.lesson.experiments.indexOf(experiment)),
    html("b", {}, experiment.scenario.title),
    isChosen && html("span", { class: "explanation" }, ...prose(experiment.text)),
    isChosen && html("span", { class: "warning" }, CHANGED),
    isChosen && html("small", { class: "fork" }, FORKED),
  );
}

/** @param {Store} store */
export function mountLesson(store) {
  const { lessons } = store.catalog;
  const count = lessons.length - 1;
  const tabs = lessons.map(({ id, tab }, index) => {
    const number = index < count && html("i", {}, `${index + 1}`);
    const link = html("a", { href: `#lesson=${id}` }, number, tab);
    link.addEventListener("click", (event) => link.ariaCurrent && event.preventDefault());
    return link;
  });
  const row = byId("lessons");
  fill(row, ...tabs);

  let [shown, shownPlace] = ["", -1];
  store.on(["overview"], () => {
    const { lesson, scenario, isChanged, isForked } = store;
    const place = lessons.findIndex(({ id }) => id === lesson.id);
    // A tab leads back to the work that was left in it.
    const isFirst = !isChanged && store.experiment === lesson.experiments[0];
    tabs[place].href = isFirst ? `#lesson=${lesson.id}` : linkTo(store).hash;
    byId("lesson").classList.toggle("changed", isChanged && !isForked);
    byId("lesson").classList.toggle("forked", isForked);
    // Drawing it again would take the focus from its buttons.
    const content = `${place} ${lesson.experiments.length} ${scenario.title}`;
    if (shown === content) return;
    shown = content;

    tabs.forEach((tab, index) => (tab.ariaCurrent = index === place ? "page" : null));
    row.scrollLeft = tabs[place].offsetLeft - (row.clientWidth - tabs[place].offsetWidth) / 2;
    document.title = `${lesson.title} · bareloop playground`;

    const hadFocus = byId("lesson").contains(document.activeElement);
    const named = lesson.experiments.filter((each) => each.scenario.title);
    const experiments = named.map((each) => experimentButton(store, each));
    const next = lessons.at(place + 1);
    fill(
      byId("lesson"),
      next && html("p", { class: "eyebrow" }, `Lesson ${place + 1} of ${count}`),
      html("h1", {}, lesson.title),
      html("p", {}, ...prose(lesson.text)),
      lesson.experiments.length === 0 && button({}, () => store.refetch(), "Try again"),
      !store.experiment && scenario.title && html("p", { id: "title" }, scenario.title),
      ...experiments,
      next && html("a", { id: "next", href: tabs[place + 1].hash }, `Next: ${next.title} →`),
    );
    if (hadFocus) (experiments.find((each) => each.ariaPressed === "true") ?? tabs[place]).focus();
    if (shownPlace >= 0 && place !== shownPlace) {
      for (const scroller of [window, byId("lesson").parentElement]) scroller?.scrollTo(0, 0);
    }
    shownPlace = place;
  });
}
