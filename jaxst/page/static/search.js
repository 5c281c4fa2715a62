// Finds texts by their words or their meaning, to be labeled together.

import { bulkList } from "./bulk.js";
import { empty, field, fill, focus, form, h } from "./dom.js";
import { ask } from "./store.js";

const PAGE_ROWS = 30, MOST_ROWS = 2000;

export function searchScreen() {
  const query = field("Words, or a description of what you are looking for");
  const ways = ["words", "meaning"].map((value, at) =>
    h("input", { type: "radio", name: "by", value, checked: at === 0, onchange: () => search() }),
  );
  const results = h("div");
  const again = () => search(shown);
  const bulk = bulkList({ onMore: () => search(shown + PAGE_ROWS, true), onLabeled: again, onUndo: again });
  const element = h("section", {},
    h("h1", {}, "Find texts"),
    form("options", search, query,
      h("div.switch", { role: "radiogroup", "aria-label": "Search by" }, ways.map((way) => h("label", {}, way, `By ${way.value}`))),
      h("button.primary", {}, "Search"),
    ),
    results,
  );
  let shown = PAGE_ROWS, latest = 0;

  async function search(n = PAGE_ROWS, keepsTicks = false) {
    const by = ways.find((way) => way.checked).value, number = ++latest;
    shown = Math.min(n, MOST_ROWS);
    if (!query.value.trim()) {
      return fill(results, empty("Look for a class that is rare", "By words finds the texts that hold them all. By meaning also finds those that say it differently."));
    }
    results.ariaBusy = true;
    try {
      const rows = await ask("search", { query: query.value, by, n: shown });
      if (number !== latest) return;
      // The nearest texts need not be near, so the person ticks those that are.
      bulk.show(rows, { keepsTicks, isTicked: by === "words", hasMore: rows.length === shown && shown < MOST_ROWS });
      if (!rows.length) fill(results, empty("No text holds all these words", "Try fewer words, or search by meaning."));
      else if (!bulk.element.isConnected) fill(results, bulk.element);
    } catch (error) {
      fill(results, empty("The search failed", error.message));
    } finally {
      results.ariaBusy = false;
    }
  }

  function onKey(event) {
    if (event.target === query && event.key === "ArrowDown") bulk.name.focus();
    else bulk.onKey(event);
  }

  return { element, onKey, update: bulk.update, show: () => (focus(query), again()) };
}
