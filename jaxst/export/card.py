"""The README.md of an exported model."""

import inspect

from jaxst.export import standalone
from jaxst.export.inputs import Inputs
from jaxst.store.card import example_text
from jaxst.store.saved_model import Spec


def model_card(spec: Spec, origin: str, inputs: Inputs, int8: bool, check: str) -> str:
    """Describes the files, and gives the code that runs them. `check` is the check's result."""
    wording, example = spec.wording, example_text(spec)
    precision = "It computes in float32."
    if int8:
        precision = (
            "Its encoder is quantised to int8. Activations are scaled batch by batch, so a text's "
            "probabilities vary a little with the other texts in its batch."
        )
    prefix = ""
    if wording.prefix:
        holder = "The tokenizer adds" if inputs.adds_prefix else "The patterns hold"
        prefix = f"The model expects the prefix `{wording.prefix!r}`. {holder} it already.\n"
    types = " and `token_type_ids`" if len(inputs.patterns[0]) == 2 else ""
    cutting = f"truncates to {wording.max_length} tokens"
    if inputs.windows:
        cutting += ". The code below reads a longer text in `windows`"
    if inputs.cut:
        cutting = "leaves it to the code below to `cut` a long text as jaxst does"
    answer = "The answer is the likeliest class."
    if spec.thresholds:
        answer = "The answer is every class whose probability reaches its threshold."
    code = inspect.getsource(standalone).partition('"""\n\n')[2]
    return f"""\
---
library_name: onnx
pipeline_tag: text-classification
tags: [jaxst, onnx]
---

# A text classifier exported from jaxst to ONNX

{origin}

{precision}
{check}

## Files

| File | Contents |
| --- | --- |
| `model.onnx` | The graph. Its first output is the probabilities, `[texts, classes]`. |
| `tokenizer.json` | The tokenizer. It pads, and {cutting}. |
| `classifier.json` | The `classes` in the output's order, the `decision` rule, and `patterns`. |

The graph takes `input_ids`, `attention_mask`{types}: int64 `[rows, length]`, of any size.
A text takes one row for each of the `patterns`, here {len(inputs.patterns)}. In a pattern,
`{{0}}` is the text and `{{1}}` the second text of a pair. {answer}
{prefix}
## Running it

```sh
pip install onnxruntime tokenizers  # and inscriptis, if some texts are HTML
```

```python
{code}

model = OnnxClassifier(".")  # The folder of this file.
probabilities = model.predict_proba([{example!r}])
print(model.predict([{example!r}]), probabilities)
```
"""
