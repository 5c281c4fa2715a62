"""The model card of a saved classifier."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import yaml

from jaxst.data.templates import Text
from jaxst.models import Pretrained
from jaxst.store.saved_model import Spec

_SENTENCE_TRANSFORMERS = """\
from sentence_transformers import SentenceTransformer

model = SentenceTransformer(folder)
outputs = model.encode({texts!r}, convert_to_tensor=True)
logits = {readout}
"""
_SEVERAL_LABELS = """\
probabilities = dict(zip(classes, logits.sigmoid().tolist()))
thresholds = dict(zip(classes, {thresholds!r}))
labels = [name for name in classes if probabilities[name] >= thresholds[name]]"""
_TEACHER = (
    "It judges statements written as one string, and is meant as the `--model` of another run. "
    "Each form of a pair counts as a row."
)
_TRANSFORMERS = """\
from transformers import AutoModelForSequenceClassification, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained(folder)
model = AutoModelForSequenceClassification.from_pretrained(folder)
inputs = tokenizer({arguments}, padding=True, truncation=True, return_tensors="pt")
outputs = model(**inputs).logits
logits = {readout}
"""


def example_text(spec: Spec) -> Text:
    return ("A first text.", "A second text.") if spec.is_pair else "A text to classify."


def model_card(pretrained: Pretrained, spec: Spec, metrics: Mapping[str, Any]) -> str:
    library = (
        "transformers" if pretrained.architecture.pooler_activation else "sentence-transformers"
    )
    header: dict[str, Any] = {
        "library_name": library,
        "pipeline_tag": "text-classification",
        "tags": ["jaxst", "self-training"],
    }
    base = f"`{pretrained.folder.name}`"
    if pretrained.revision:
        header["base_model"] = pretrained.name
        base = f"`{pretrained.name}` (revision `{pretrained.revision}`)"
    rows, test = metrics["rows"], metrics.get("test")
    score = "It was not scored on test rows."
    if test:
        name, key = ("micro-F1", "micro_f1") if spec.space.multi_label else ("accuracy", "accuracy")
        score = (
            f"On {test['rows']} test rows its {name} is {test[key]:.3f} "
            f"and its macro-F1 {test['macro_f1']:.3f}."
        )
    caveat = "It may repeat the base model's mistakes and biases."
    if spec.is_pretraining:
        caveat = _TEACHER
    elif (metrics.get("weak_labels") or {}).get("covered"):
        caveat = f"It learnt from untrusted labels, which it corrected by its own guesses. {caveat}"
    elif rows["unlabeled"]:
        caveat = f"Labels for unlabeled rows were the model's own guesses. {caveat}"
    prefix = ""
    if spec.wording.prefix:
        adders = (
            "jaxst adds" if library == "transformers" else "jaxst and sentence-transformers add"
        )
        prefix = f"\nIt expects `{spec.wording.prefix!r}` before each text, which {adders}."
    if (windows := spec.wording.windows) > 1:
        prefix += (
            f"\njaxst reads a longer text in up to {windows} windows, and averages their logits. "
            f"The code for {library} below reads only its start."
        )
    elif spec.wording.truncation == "head-tail":
        prefix += (
            "\njaxst keeps the start and the end of a longer text. "
            f"The code for {library} below keeps only the start."
        )
    decision = "probabilities = dict(zip(classes, logits.softmax(-1).tolist()))"
    if spec.thresholds:
        decision = _SEVERAL_LABELS.format(thresholds=list(spec.thresholds))
    return f"""\
---
{yaml.safe_dump(header)}---

# A text classifier trained with jaxst

Trained from {base} by the method `{metrics["method"]}`, on {rows["labeled"]} labeled and
{rows["unlabeled"]} unlabeled rows. {score}

{caveat}
It reads at most {spec.wording.max_length} tokens at once.{prefix}

## With jaxst

```python
import jaxst

jaxst.load(folder).predict_proba([{example_text(spec)!r}])
```

## With {library}

```python
{_recipe(library, spec)}classes = {list(spec.classes)!r}
{decision}
```
"""


def _recipe(library: str, spec: Spec) -> str:
    if library == "sentence-transformers":  # It adds the prefix itself, as its default prompt.
        inputs = dataclasses.replace(spec.wording, prefix="").prompts(example_text(spec))
        texts = [prompt.parts if prompt.parts[1:] else prompt.parts[0] for prompt in inputs]
        return _SENTENCE_TRANSFORMERS.format(texts=texts, readout=_readout(spec))
    inputs = spec.wording.prompts(example_text(spec))
    columns = zip(*(prompt.parts for prompt in inputs), strict=True)
    arguments = ", ".join(repr(list(column)) for column in columns)
    return _TRANSFORMERS.format(arguments=arguments, readout=_readout(spec))


def _readout(spec: Spec) -> str:
    if spec.entailment is None:
        return "outputs[0]"
    true, false = spec.entailment.entailment, spec.entailment.contradiction
    if spec.entailment.true_class is None:
        return f"outputs[:, {true}] - outputs[:, {false}]  # Entailment minus contradiction."
    order = [false, true] if spec.entailment.true_class else [true, false]
    return f"outputs[0, {order}]  # Logit {true} is entailment, and {false} contradiction."
