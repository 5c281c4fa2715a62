// Trains the full model, tries it on a text, and hands out the results.

import { button, count, field, fill, form, h, named, percent, redraw } from "./dom.js";
import { ask, change, store } from "./store.js";

const EFFORTS = {
  quick: ["Quick", "Keeps the encoder as it is, and reuses what it has read."],
  normal: ["Normal", "Also trains the encoder. It takes longer, and is often more accurate."],
};

export function trainScreen() {
  const efforts = Object.keys(EFFORTS).map((value, at) => h("input", { type: "radio", name: "effort", value, checked: at === 0 }));
  const control = h("div.control"), outcome = h("div"), answers = h("div", { "aria-live": "polite" });
  const step = h("p.faint"), bar = h("progress", { "aria-label": "Training" });
  const text = field("Type a text");
  const trial = h("div", {}, h("h2.part", {}, "Try it"), form("options", predict, text, h("button.quiet", {}, "Classify")), answers);
  const download = (file, title, about) => h("a.card.file", { href: file, download: file }, h("b", {}, title), h("span.faint", {}, about));
  const element = h("section", {},
    h("h1", {}, "Train the full model"),
    h("p.lead", {}, "It learns from your labels and from all the other texts. You can go on labeling meanwhile."),
    h("div.pair", { role: "radiogroup", "aria-label": "Effort" }, efforts.map((input) =>
      h("label.card.effort", {}, input, h("b", {}, EFFORTS[input.value][0]), h("span.faint", {}, EFFORTS[input.value][1])),
    )),
    control, outcome, trial,
    h("h2.part", {}, "Download"),
    h("div.pair", {},
      download("labels.csv", "Labels", "The texts that you have labeled."),
      download("predictions.csv", "Predictions", "Every text, with its label and who gave it."),
    ),
  );

  const start = () => change("train", { effort: efforts.find((input) => input.checked).value });

  async function predict() {
    fill(answers, h("p.faint", {}, h("span.spinner"), "Asking the model…"));
    try {
      const found = await ask("predict", { text: text.value });
      fill(answers, h("table.answers", {}, found.map(({ name, probability }) =>
        h("tr", {}, h("th", {}, named(name)), h("td.number", {}, h("progress.share", { value: probability, "aria-hidden": "true" }), h("span", {}, percent(probability)))),
      )));
    } catch (error) {
      fill(answers, h("p.problem", {}, error.message));
    }
  }

  function update() {
    const { classes, labels, training: { progress, error, run } } = store.state;
    const canTrain = classes.length > 1;
    redraw(control, [Boolean(progress), error, canTrain, Boolean(run)], () =>
      progress
        ? [h("div.grow", {}, bar, step), button("quiet", () => change("stop_training", {}), "Stop")]
        : [
            h("button.primary", { onclick: start, disabled: !canTrain }, run ? "Train again" : "Train"),
            !canTrain && h("span.faint", {}, "Training needs at least two classes."),
            error && h("p.problem", { role: "alert" }, error),
          ],
    );
    if (progress) {
      const isCounted = progress.done < progress.total;
      if (isCounted) bar.value = progress.done / progress.total;
      else bar.removeAttribute("value");
      step.textContent = isCounted ? `${progress.step}: ${progress.done} of ${progress.total}` : "Working…";
    }
    trial.hidden = !run;
    redraw(outcome, [run, labels], () => run && h("div.card.outcome", {},
      h("h2", {}, `Trained on ${count(run.labels, "label")}`, labels > run.labels && h("span.faint", {}, ` · ${labels - run.labels} more since`)),
      h("p", {}, run.summary[0]),
      h("p.faint", {}, "Use it on new texts: ", h("code", {}, `jaxst predict ${run.folder} FILE`)),
      h("a", { href: "run/report.html", target: "_blank" }, "Open the report"),
    ));
  }

  return { element, update };
}
