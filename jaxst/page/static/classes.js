// The accuracy, each class's figures, the labels that look wrong, and the editing of classes.

import { accuracyChart } from "./chart.js";
import { button, count, field, form, h, inWords, named, percent, redraw } from "./dom.js";
import { change, store } from "./store.js";

const FEWEST_RANDOM = 12;

export function classesScreen() {
  const summary = h("div.card.summary"), table = h("div"), doubts = h("div");
  const name = field("Name of a new class");
  const add = async () => {
    if (await change("add_class", { name: name.value }, ["Added ", h("b", {}, named(name.value))])) name.value = "";
  };
  const element = h("section", {},
    summary,
    h("h2.part", {}, "Classes"), table, form("options", add, name, h("button.quiet", {}, "Add class")),
    h("h2.part", {}, "Labels that look wrong"), doubts,
  );

  function update() {
    const { classes, suspects, accuracy, low, random, history, has_plateaued } = store.state;
    redraw(summary, [accuracy, low, random, history, has_plateaued], () => drawSummary(store.state));
    redraw(table, classes, () => drawTable(classes));
    redraw(doubts, suspects, () => (suspects.length ? h("ul.texts", {}, suspects.map(drawSuspect)) : h("p.faint", {}, "The model doubts none of your labels.")));
  }

  return { element, update };
}

function drawSummary({ accuracy, low, high, random, history, has_plateaued, multi_label }) {
  if (accuracy === null) {
    const lacking = FEWEST_RANDOM - random;
    return h("div", {},
      h("h1", {}, "The accuracy is not known yet"),
      h("p.faint", {}, lacking > 0
        ? [`It is measured on random texts, and needs ${lacking} more. Every fourth text under `, h("a", { href: "#label" }, "Label"), " is one."]
        : "It appears once the model has learnt two classes."),
    );
  }
  return [
    h("div", {},
      h("h1.figure", {}, percent(accuracy), h("small", {}, multi_label ? " mean F1 of a text’s classes" : " of texts right")),
      h("p.faint", {}, `The 95% interval is ${percent(low)} to ${percent(high)}, from ${count(random, "random text")}.`),
      h("p", {}, has_plateaued ? "More labels have stopped helping: the later half of them added under 3 points." : "More labels may still help."),
    ),
    history.length > 1 && accuracyChart(history),
  ];
}

function drawTable(classes) {
  if (!classes.length) return h("p.faint", {}, "There are no classes yet. Name a ", h("a", { href: "#groups" }, "group"), ", or add one here.");
  const most = Math.max(...classes.map((c) => c.share ?? 0));
  const row = (c) => h("tr", {},
    h("th", { scope: "row" }, named(c.name), h("small", { dir: "auto" }, c.description)),
    h("td.number", {}, c.labels.toLocaleString("en")),
    h("td.number", {}, c.share === null ? "–" : [h("progress.share", { max: most || 1, value: c.share, "aria-hidden": "true" }), h("span", {}, percent(c.share))]),
    h("td.number", {}, c.sampled ? `${c.found} of ${c.sampled}` : "–"),
    h("td.number", {}, h("button.link", { onclick: () => edit(c), "aria-label": `Edit ${c.name}` }, "Edit")),
  );
  return [
    h("table", {},
      h("thead", {}, h("tr", {}, h("th", {}, "Class"), ["Labels", "Share", "Recall"].map((title) => h("th.number", {}, title)), h("td"))),
      h("tbody", {}, classes.map(row)),
    ),
    h("p.faint", {}, "Share is the model’s estimate for the unlabeled texts. Recall counts the class’s random texts that the model got right."),
  ];
}

function drawSuspect({ row, text, label, likelier }) {
  const isMulti = store.state.multi_label;
  const body = { rows: [row], seen: [label], label: isMulti ? [...label, likelier] : likelier, new: [] };
  return h("li.suspect", {},
    h("span.text", { dir: "auto" }, text),
    h("div.actions", {},
      button("quiet", () => change("skip", { rows: [row] }, "Kept the label."), h("span", {}, "Keep ", h("b", {}, named(inWords(label))))),
      button("quiet", () => change("label", body, "Corrected the label."), h("span", {}, isMulti ? "Add " : "Change to ", h("b", {}, named(likelier)))),
    ),
  );
}

function edit({ name, description, labels }) {
  const newName = field("Name", { value: name });
  const about = field("Description", { value: description ?? "", placeholder: "What its texts are about" });
  const others = store.state.classes.map((c) => c.name).filter((other) => other !== name);
  const target = h("select", { "aria-label": "Merge into" }, others.map((other) => h("option", { value: other }, other)));
  const closing = (done) => done && dialog.close();

  async function save() {
    if (about.value !== (description ?? "")) {
      if (!(await change("describe", { name, description: about.value }, "Described the class."))) return;
      description = about.value;
    }
    closing(newName.value === name || (await change("rename", { old: name, new: newName.value }, "Renamed the class.")));
  }
  const merge = async () => closing(await change("rename", { old: name, new: target.value, merges: true }, "Merged the classes."));
  const remove = async () => closing(await change("delete_class", { name }, "Deleted the class."));

  const dialog = h("dialog", { onclose: () => dialog.remove(), "aria-label": `Edit ${name}` },
    form("stack", save,
      h("h2", {}, "Edit ", named(name)),
      h("label", {}, "Name", newName),
      h("label", {}, "Description", about),
      h("p.faint", {}, "The model learns from the description too."),
      h("p.problem", { role: "alert" }),
      h("div.actions", {}, h("button.primary", {}, "Save"), button("quiet", () => dialog.close(), "Cancel")),
    ),
    others.length > 0 && form("options.ruled", merge, "Merge into", target, h("button.quiet", {}, "Merge")),
    h("div.options.ruled", {}, button("link.danger", remove, `Delete the class and its ${count(labels, "label")}`)),
  );
  document.body.append(dialog);
  dialog.showModal();
}
