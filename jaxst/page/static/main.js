// The frame of the page. A screen is a function that returns its `element`, and optionally
// `show()`, `update()` for each new state, and `onKey(event)`.

import { classesScreen } from "./classes.js";
import { count, fill, h, percent, redraw } from "./dom.js";
import { groupsScreen } from "./groups.js";
import { labelScreen } from "./label.js";
import { searchScreen } from "./search.js";
import { poll, store, undo } from "./store.js";
import { trainScreen } from "./train.js";

const SCREENS = {
  groups: groupsScreen,
  label: labelScreen,
  search: searchScreen,
  classes: classesScreen,
  train: trainScreen,
};
const POLL_MS = 700;
const made = {};
let current, currentName;

function route() {
  if (!store.state) return;
  const asked = location.hash.slice(1);
  const usual = store.state.classes.length ? "label" : "groups";
  currentName = Object.hasOwn(SCREENS, asked) ? asked : usual;
  current = made[currentName] ??= SCREENS[currentName]();
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#${currentName}` ? "page" : null;
  }
  fill(document.querySelector("main"), current.element);
  current.update?.();
  current.show?.();
}

function drawStatus() {
  const { state, offline } = store;
  const place = document.querySelector("#status");
  let shown = null;
  if (offline) {
    shown = "jaxst is not answering. Your labels are saved. Start it again, and open the address that it prints.";
  } else if (state.error) {
    shown = `The model has stopped, but your labels are still saved. ${state.error}`;
  } else if (state.embedded < state.texts) {
    const text = `Reading the texts: ${state.embedded.toLocaleString("en")} of ${state.texts.toLocaleString("en")}. You can start now.`;
    shown = [h("progress", { max: state.texts, value: state.embedded, "aria-label": "Texts read" }), text];
  }
  place.hidden = !shown;
  place.className = offline || state.error ? "failed" : "";
  redraw(place, [offline, state?.error, state?.embedded], () => shown);
}

function drawTally({ name, labels, accuracy, low, high, multi_label }) {
  document.title = `${name} · jaxst`;
  document.querySelector("#name").textContent = name;
  redraw(document.querySelector("#tally"), [labels, accuracy, low, high], () => [
    h("b", {}, count(labels, "label")),
    accuracy !== null && [
      h("b", {}, multi_label ? `F1 ${percent(accuracy)}` : `${percent(accuracy)} right`),
      `${Math.round(100 * low)}–${percent(high)}`,
    ],
  ]);
}

store.onChange = () => {
  drawStatus();
  if (!store.state) return;
  drawTally(store.state);
  if (current) current.update?.();
  else route();
};

addEventListener("hashchange", route);
addEventListener("keydown", (event) => {
  if (!current || event.isComposing || document.querySelector("dialog[open]")) return;
  const isTyping = event.target.matches("textarea, input[type=text]") && event.target.value !== "";
  const names = Object.keys(SCREENS);
  if ((event.ctrlKey || event.metaKey) && event.key === "z" && !isTyping) {
    event.preventDefault();
    if (!event.repeat) undo();
  } else if (["[", "]"].includes(event.key) && !isTyping && !event.metaKey) {
    event.preventDefault();
    const step = event.key === "]" ? 1 : names.length - 1;
    location.hash = names[(names.indexOf(currentName) + step) % names.length];
  } else if (!event.ctrlKey && !event.metaKey && !event.altKey) {
    current.onKey?.(event);
  }
});

for (;;) {
  await poll();
  await new Promise((resolve) => setTimeout(resolve, POLL_MS));
}
