// The LLM's buttons, with where the texts go, what is left of the budget, and how the last request ended.

import { button, h, inWords, kbd, named, redraw } from "./dom.js";
import { change, store } from "./store.js";

// `offers()` lists each button's `title`, `onclick` and `isOff`. `onAnswers` runs when new ones
// have come, or the classes that they name have changed.
export function llmBar(offers, onAnswers) {
  const buttons = h("div.actions"), notice = h("p.faint"), outcome = h("div", { role: "status" });
  const element = h("div.llm", { hidden: true }, buttons, notice, outcome);
  const version = () => JSON.stringify([store.state.llm?.answered, store.state.classes.map((c) => c.name)]);
  let seen = version();

  function update() {
    const { llm } = store.state;
    if (seen !== version()) (seen = version()), onAnswers();
    if ((element.hidden = !llm)) return;
    const listed = offers();
    redraw(buttons, [listed, llm.is_busy, llm.left > 0], () =>
      listed.map(({ title, onclick, isOff }) =>
        h("button.quiet", { type: "button", onclick, disabled: Boolean(isOff || llm.is_busy || !llm.left) }, title)),
    );
    notice.textContent = llm.notice;
    notice.classList.toggle("problem", !llm.left);
    redraw(outcome, [llm.is_busy, llm.error, llm.note], () =>
      llm.is_busy
        ? h("p.faint", {}, h("span.spinner"), "Asking the LLM. You can go on labeling. ", button("link", () => change("stop_asking", {}), "Stop"))
        : h(llm.error ? "p.problem" : "p.faint", {}, llm.error ?? llm.note),
    );
  }

  return { element, update };
}

export const proposal = (label, accept, key) =>
  h("button.proposal", { type: "button", onclick: accept, title: "Accept the LLM’s proposal" },
    h("span", {}, "LLM proposes ", h("b", {}, named(inWords(label)))), kbd(key));
