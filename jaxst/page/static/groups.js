// The pool's groups. Opening one lists its texts, to be labeled together.

import { bulkList } from "./bulk.js";
import { button, count, empty, fill, focus, form, h, kbd, loading, named, percent } from "./dom.js";
import { ask, change, fail, store } from "./store.js";

const PAGE_ROWS = 60, MOST_ROWS = 2000, TYPICAL_ROWS = 10;

export function groupsScreen() {
  const number = h("input", { type: "number", min: 1, max: 500, placeholder: "auto" });
  const unknown = h("input", { type: "checkbox" });
  const grid = h("div"), note = h("p.faint");
  const overview = h("div", {},
    h("h1", {}, "What the texts are about"),
    h("p.lead", {}, "Open a group, name it, and untick the texts that don’t belong. Two groups may share a name."),
    form("options", find,
      h("label", {}, "Groups ", number),
      h("label.tick", {}, unknown, "Only texts that fit no class"),
      h("button.quiet", {}, "Group again"),
    ),
    note, grid,
  );
  const element = h("section", {}, overview);
  const offers = [{ title: "Have the LLM suggest a name", onclick: askName }];
  const bulk = bulkList({ onMore: () => list(shown + PAGE_ROWS, true), onLabeled, onUndo: find, offers });
  let groups, opened, naming, shown, readThen, isAsked = false;

  const title = (group) => (group.words.length ? group.words.slice(0, 4).map((w, at) => [at > 0 && " · ", named(w)]) : "Mixed texts");

  async function find() {
    isAsked = true;
    readThen = store.state.embedded;
    fill(grid, loading("Grouping the texts…"));
    try {
      groups = await ask("groups", { count: number.value ? Number(number.value) : null, unknown: unknown.checked });
      draw();
    } catch (error) {
      fill(grid, empty("The texts could not be grouped", error.message));
    }
    update();
  }

  function draw() {
    const cards = groups.filter((group) => group.rows.length).map((group) => {
      const left = group.rows.length, isBegun = left < group.size;
      return button("card.group", () => open(group),
        h("h2", {}, title(group)),
        h("p.faint", {}, isBegun ? `${left.toLocaleString("en")} of ${count(group.size, "text")} left` : `${count(left, "text")} · ${percent(left / readThen)}`),
        !isBegun && group.examples.map((text) => h("p.example", { dir: "auto" }, text)),
      );
    });
    fill(grid, cards.length ? h("div.groups", {}, cards) : empty("No group is left", h("a", { href: "#label" }, "Go on with single texts")));
  }

  async function open(group) {
    opened = group;
    bulk.name.value = "";
    if (!(await list(PAGE_ROWS, false))) return;
    fill(element,
      button("link.back", close, "← All groups", kbd("Esc")),
      h("h1", {}, title(group)),
      h("p.lead", {}, `${count(group.rows.length, "text")}, the most typical first. ↓ and ↑ move, Space unticks, and Enter labels.`),
      bulk.element,
    );
    scrollTo(0, 0);
    focus(bulk.name);
  }

  async function list(size, keepsTicks) {
    shown = Math.min(size, MOST_ROWS);
    try {
      const rows = await ask("rows", { rows: opened.rows.slice(0, shown) }), others = opened.rows.slice(shown);
      bulk.show(rows, { keepsTicks, others, hasMore: others.length > 0 && shown < MOST_ROWS });
      return true;
    } catch (error) {
      fail(error);
    }
  }

  async function askName() {
    const asked = { group: opened, rows: opened.rows.slice(0, TYPICAL_ROWS), typed: bulk.name.value };
    if (await change("name_group", { rows: asked.rows })) (naming = asked), takeName();
  }

  // A late name goes neither to another group nor over what the person has typed since.
  function takeName() {
    const { llm } = store.state;
    if (!naming || llm.is_busy) return;
    if (naming.group === opened && String(llm.rows) === String(naming.rows) && bulk.name.value === naming.typed) {
      bulk.name.value = llm.name;
      bulk.name.dispatchEvent(new Event("input"));
      if (document.activeElement === document.body || document.activeElement.closest(".llm")) focus(bulk.name);
    }
    naming = null;
  }

  function onLabeled(rows) {
    opened.rows = opened.rows.filter((row) => !rows.has(row));
    groups = [...groups.filter((group) => group !== opened), opened];
    draw();
    close();
  }

  function close() {
    opened = null;
    fill(element, overview);
    focus(grid.querySelector("button"));
  }

  function update() {
    bulk.update();
    takeName();
    const { is_ready, error, embedded, texts } = store.state;
    const isPartial = groups && readThen < texts;
    note.textContent = isPartial ? `These groups cover the first ${count(readThen, "text")} that jaxst read. Group again to cover ${embedded < texts ? "more" : "all"}.` : "";
    if (isAsked) return;
    // A small pool is worth a short wait. A large one is grouped from its first texts.
    if (is_ready && embedded >= Math.min(texts, 1024)) find();
    else if (error) fill(grid, empty("The texts cannot be grouped without the model", h("a", { href: "#label" }, "Label single texts")));
    else if (!grid.querySelector(".spinner")) fill(grid, loading("Reading the first texts…"));
  }

  function onKey(event) {
    if (opened && event.key === "Escape") close();
    else if (opened) bulk.onKey(event);
  }

  return { element, update, onKey };
}
