// A list of texts with tick boxes, and a field that labels the ticked ones at once.

import { button, count, field, fill, folded, form, h, inWords, named, redraw } from "./dom.js";
import { llmBar, proposal } from "./llm.js";
import { ask, change, store } from "./store.js";

// `unseen` are further rows that the person may include without reading them. `offers` are
// further buttons for the LLM.
export function bulkList({ onMore, onLabeled, onUndo, offers = [] }) {
  const list = h("ul.texts");
  const known = h("datalist", { id: "known-classes" });
  const isMulti = store.state.multi_label;
  const name = field(isMulti ? "All their classes, as in: late | refund" : "Name their class", { list: known.id, oninput: refresh });
  const submit = h("button.primary");
  const all = h("input", { type: "checkbox", onchange: () => tickAll(all.checked) });
  const rest = h("input", { type: "checkbox", onchange: refresh });
  const total = h("span"), footer = h("div.actions");
  const llm = llmBar(() => [
    ...offers,
    unasked().length
      ? { title: `Have the LLM propose ${count(unasked().length, "label")}`, onclick: propose }
      : { title: "Have the LLM propose labels for ticked texts", isOff: true },
  ], loadMarks);
  const element = h("div", {}, llm.element, form("toolbar", send, h("label.tick", {}, all, total), name, known, submit), list, footer);
  let rows = [], unseen = [];
  const boxes = new Map(), marks = new Map();

  const typed = () => (isMulti ? name.value.split("|") : [name.value]).map((one) => one.trim()).filter(Boolean);
  const spelt = (one) => store.state.classes.find((c) => folded(c.name) === folded(one))?.name;
  const chosen = () => [
    ...rows.filter((row) => boxes.get(row.row).checked),
    ...(rest.checked ? unseen.map((row) => ({ row, label: null })) : []),
  ];

  const unasked = () =>
    rows.filter((row) => boxes.get(row.row).checked && row.label === null && !row.was_sent).slice(0, store.state.llm.left);

  function refresh() {
    llm.update();
    const ticked = rows.filter((row) => boxes.get(row.row).checked).length;
    all.checked = ticked > 0 && ticked === rows.length;
    all.indeterminate = ticked > 0 && ticked < rows.length;
    total.textContent = `${ticked} of ${rows.length}`;
    const isNew = typed().some((one) => !spelt(one));
    submit.textContent = `Label ${count(chosen().length, "text")}${isNew ? " as a new class" : ""}`;
    submit.disabled = !chosen().length || !typed().length;
  }

  function tickAll(isTicked) {
    for (const box of boxes.values()) box.checked = isTicked;
    refresh();
  }

  async function send() {
    const names = typed().map((one) => spelt(one) ?? one), picked = chosen();
    const label = isMulti ? names : names[0];
    const body = {
      rows: picked.map((row) => row.row),
      seen: picked.map((row) => row.label),
      label,
      new: names.filter((one) => !spelt(one)),
      bulk: picked.length > 1,
    };
    submit.disabled = true;
    const message = [`Labeled ${count(picked.length, "text")} `, h("b", {}, named(inWords(label)))];
    if (await change("label", body, message, onUndo)) {
      name.value = "";
      await onLabeled(new Set(body.rows));
    }
    refresh();
  }

  function propose() {
    return change("propose", { rows: unasked().map((row) => row.row) });
  }

  async function accept(row) {
    const body = { rows: [row.row], seen: [row.label], label: row.proposal, new: [] };
    if (!(await change("label", body, ["Labeled ", h("b", {}, named(inWords(row.proposal)))], loadMarks))) return;
    boxes.get(row.row).checked = false;
    boxes.get(row.row).focus();
    await loadMarks();
  }

  // Only the marks are drawn again, so the ticks and the keyboard's place stay.
  async function loadMarks() {
    const shown = rows, found = await ask("rows", { rows: rows.map((row) => row.row) }).catch(() => []);
    if (shown !== rows) return;
    found.forEach((row, at) => {
      if (row.label !== null && rows[at].label === null) boxes.get(row.row).checked = false;
      drawMark(Object.assign(rows[at], row));
    });
    refresh();
  }

  function drawMark(row) {
    redraw(marks.get(row.row), [row.label, row.proposal], () =>
      row.label !== null
        ? h("span.chip", {}, named(inWords(row.label)))
        : row.proposal !== null && proposal(row.proposal, () => accept(row), "→"),
    );
  }

  function item(row, isTicked) {
    const box = boxes.get(row.row) ?? h("input", { type: "checkbox", checked: isTicked && row.label === null, onchange: refresh });
    boxes.set(row.row, box);
    const text = h("span.text", { dir: "auto" }, row.text);
    marks.set(row.row, h("span.mark"));
    drawMark(row);
    return h("li", {}, h("label", {}, box, text, marks.get(row.row)));
  }

  // The ticks stay when more rows are added to the same list.
  function show(found, { hasMore, keepsTicks, others = [], isTicked = true }) {
    if (!keepsTicks) boxes.clear(), marks.clear(), (rest.checked = false);
    [rows, unseen] = [found, others];
    fill(known, store.state.classes.map((c) => h("option", { value: c.name })));
    fill(list, rows.map((row) => item(row, isTicked)));
    fill(footer,
      hasMore && button("quiet", onMore, "Show more"),
      unseen.length > 0 && h("label.tick", {}, rest, `Also label the ${count(unseen.length, "less typical text")}, unseen`),
    );
    refresh();
  }

  function onKey(event) {
    const stops = [name, ...list.querySelectorAll("input")], place = stops.indexOf(event.target);
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (place < 0) return;
    if (step) event.preventDefault(), stops[place + step]?.focus();
    else if (event.key === "ArrowRight" && place > 0 && rows[place - 1].proposal !== null && !event.repeat) accept(rows[place - 1]);
    else if (event.key === "Enter" && place > 0) event.preventDefault(), submit.disabled ? name.focus() : send();
  }

  return { element, name, show, update: llm.update, onKey };
}
