// One suggested text at a time, and one key for each answer.

import { button, count, empty, field, fill, focus, folded, h, inWords, kbd, loading, named, redraw } from "./dom.js";
import { llmBar, proposal } from "./llm.js";
import { ask, change, fail, store, undo } from "./store.js";

const KEYS = 9, PROPOSALS = 10;

export function labelScreen() {
  const card = h("article.card.reading");
  const choices = h("div.choices", { "aria-label": "Classes", role: "group" });
  const input = field("Type to find or add a class", { oninput: () => ((cursor = 0), drawChoices()) });
  const save = button("primary", () => send([...ticked]), "Save", kbd("↵"));
  const advice = h("p.advice");
  const proposed = h(store.state.llm ? "div.reserved" : "div");
  const llm = llmBar(() => [{ title: `Have the LLM propose ${count(Math.min(PROPOSALS, store.state.llm.left) || PROPOSALS, "label")}`, onclick: propose }], loadProposal);
  const answers = h("div", {}, choices, input, h("div.actions", {},
    store.state.multi_label && save,
    button("quiet", chooseNone, "None of these", kbd("0")),
    button("quiet", skip, "Skip", kbd("→")),
    button("quiet", undo, "Undo", kbd("←")),
  ), llm.element);
  const element = h("section", {}, advice, card, answers);
  let item; // undefined while it loads, and null when no text is left
  let listed = [], cursor = 0, ticked = new Set(), added = new Set(), isBusy = false, isAsked = false;

  const names = () => store.state.classes.filter((c) => !c.is_none).map((c) => c.name);
  const noneName = () => store.state.classes.find((c) => c.is_none)?.name;
  // A guess would sway the answer, and so the accuracy that the random texts measure.
  const guess = () => (item.is_random ? null : item.guess);
  const offered = () => (item.is_random ? null : item.proposal);

  function present(next) {
    item = next;
    input.value = "";
    ticked = new Set(store.state.multi_label && item ? (guess() ?? []) : []);
    added = new Set();
    answers.hidden = !item;
    if (!item) return fill(card, empty("Every text is labeled or skipped", h("a", { href: "#train" }, "Train the model")));
    const reason = item.is_random
      ? "Drawn at random to measure the accuracy, so no guess is shown"
      : "Chosen because it should teach the model most";
    fill(card,
      h("p.text", { dir: "auto", "aria-live": "polite" }, item.text),
      proposed,
      h("p.faint", {}, `Row ${item.row + 1} · ${reason}`, item.is_cut && " · Only its start is shown"),
    );
    drawChoices();
    drawProposal();
    focus(input);
  }

  function drawProposal() {
    redraw(proposed, offered(), () => offered() !== null && proposal(offered(), accept, "↑"));
  }

  async function loadProposal() {
    const shown = item;
    if (!shown) return;
    shown.proposal = (await ask("rows", { rows: [shown.row] }).catch(() => [shown]))[0].proposal;
    if (shown === item) drawProposal();
  }

  function propose() {
    const rows = item.is_random || item.proposal !== null ? [] : [item.row];
    focus(input);
    return change("propose", { rows, suggested: PROPOSALS - rows.length });
  }

  // It has a key of its own, so that an answer that arrives late never changes what Enter does.
  function accept() {
    if (offered() !== null) return send(offered());
  }

  async function load() {
    isAsked = true;
    try {
      const answered = store.state.llm?.answered;
      present(await ask("next"));
      if (answered !== store.state.llm?.answered) loadProposal();
    } catch (error) {
      isAsked = false;
      fill(card, empty("The next text could not be loaded", error.message));
      answers.hidden = true;
    }
  }

  // With few classes, each keeps its key. With many, the keys go to the likeliest.
  function options() {
    const all = [...names(), ...added], query = folded(input.value);
    if (query) {
      const rank = (name) => (folded(name) === query ? 0 : folded(name).startsWith(query) ? 1 : 2);
      const found = all.filter((name) => query.split(/\s+/).every((word) => folded(name).includes(word)));
      const rows = found.sort((a, b) => rank(a) - rank(b)).slice(0, KEYS).map((name) => ({ name }));
      const isKnown = all.some((name) => folded(name) === query);
      return isKnown ? rows : [...rows, { name: input.value.trim(), isNew: true }];
    }
    let keyed = all;
    if (all.length > KEYS) {
      keyed = [...new Set([...item.likeliest, ...all])].filter((name) => all.includes(name)).slice(0, KEYS);
      if (item.is_random) keyed.sort((a, b) => a.localeCompare(b));
    }
    const rows = keyed.map((name, at) => ({ name, key: String(at + 1) }));
    if (store.state.multi_label) return [...rows, ...[...ticked].filter((n) => !keyed.includes(n)).map((name) => ({ name }))];
    const first = [...rows, { name: noneName(), key: "0" }].find((row) => row.name && row.name === guess());
    return first ? [{ ...first, isGuess: true }, ...rows.filter((row) => row !== first)] : rows;
  }

  function drawChoices() {
    listed = options();
    const isTyping = folded(input.value) !== "";
    // The field must not move while the person types in it.
    choices.style.minHeight = isTyping ? `${choices.offsetHeight}px` : "";
    const described = new Map(store.state.classes.map((c) => [c.name, c.description]));
    redraw(choices, [listed, isTyping && cursor, [...ticked], [...described]], () =>
      listed.length === 0
        ? h("p.faint.wide", {}, "There are no classes yet. Type a name for this text’s class, and press Enter.")
        : listed.map((row, at) => {
            const isDefault = isTyping ? at === cursor : row.isGuess;
            const one = button("choice", () => choose(row),
              row.key && kbd(row.key),
              h("span.name", {}, row.isNew && "New class: ", named(row.name), h("small", { dir: "auto" }, described.get(row.name))),
              row.isGuess && h("span.faint", {}, "the model’s guess"),
              isDefault && kbd("↵"),
            );
            one.classList.toggle("default", Boolean(isDefault));
            one.classList.toggle("wide", Boolean(row.isGuess));
            if (store.state.multi_label) one.ariaPressed = ticked.has(row.name);
            return one;
          }),
    );
  }

  function choose({ name, isNew }) {
    if (isNew) added.add(name);
    if (!store.state.multi_label) return send(name);
    if (!ticked.delete(name)) ticked.add(name);
    input.value = "";
    drawChoices();
    focus(input);
  }

  function chooseNone() {
    if (store.state.multi_label) return send([]);
    return choose({ name: noneName() ?? "none of these", isNew: !noneName() });
  }

  // Keys are ignored until the next text is shown, so that none is labeled unseen.
  async function answer(action, body, message) {
    if (isBusy || !item) return;
    isBusy = true;
    const shown = item;
    if (await change(action, { rows: [item.row], ...body }, message, () => (present(shown), loadProposal()))) await load();
    else if (!store.state.multi_label) added.clear();
    isBusy = false;
  }

  function send(label) {
    return answer("label", { label, seen: [item.label], new: [...added] }, ["Labeled ", h("b", {}, named(inWords(label)))]);
  }

  function skip() {
    return answer("skip", {}, "Skipped.");
  }

  function onKey(event) {
    const isControl = event.target.matches("button, a");
    if (isControl && ["Enter", " "].includes(event.key)) return;
    const step = { ArrowDown: 1, ArrowUp: listed.length - 1 }[event.key];
    const digit = /^\d$/.test(event.key) ? event.key : event.shiftKey ? undefined : event.code.match(/^Digit(\d)$/)?.[1];
    let act;
    if (input.value !== "") {
      if (step !== undefined) act = () => ((cursor = (cursor + step) % listed.length), drawChoices());
      else if (event.key === "Enter" && folded(input.value)) act = () => choose(listed[cursor]);
      else if (event.key === "Escape") act = () => ((input.value = ""), drawChoices());
    } else if (event.key === "ArrowLeft") act = undo;
    else if (!item) return;
    else if (event.key === "ArrowRight") act = skip;
    else if (event.key === "ArrowUp" && offered() !== null) act = accept;
    else if (digit === "0") act = chooseNone;
    else if (digit) act = () => listed.filter((row) => row.key === digit).forEach(choose);
    else if (event.key === "Enter" && store.state.multi_label) act = () => ticked.size && send([...ticked]);
    else if (event.key === "Enter") act = () => listed.filter((row) => row.isGuess).forEach(choose);
    if (act) {
      event.preventDefault();
      if (!event.repeat || step !== undefined) Promise.resolve(act()).catch(fail);
    } else if (event.key.length === 1) input.focus();
  }

  function update() {
    llm.update();
    redraw(advice, store.state.has_plateaued, () =>
      store.state.has_plateaued && ["More labels have stopped helping. You can ", h("a", { href: "#train" }, "train the model"), " now."],
    );
    if (!isAsked && !store.offline) load();
    else if (item && !isBusy) drawChoices();
  }

  fill(card, loading("Choosing a text…"));
  answers.hidden = true;
  // The text may have been labeled on another screen, so each visit asks anew.
  return { element, update, onKey, show: () => item !== undefined && load() };
}
