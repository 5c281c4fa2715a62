"""The code on a model's card gives the model's probabilities, without jaxst. Needs torch."""

import re

import numpy as np
import pytest

import jaxst
from jaxst.store.card import example_text
from jaxst.store.saved_model import read_spec

pytestmark = pytest.mark.torch

PAIRS = [("rain", "snow", label) for label in ("entailment", "contradiction", "neutral")]


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("sentence", {"head": "linear"}),
        ("bert", {"head": "linear"}),
        ("sentence", {"prefix": "query: "}),
        ("modernbert-sentence-dense", {}),
        ("distilbert-nli", {"head": "linear", "prefix": "query: "}),
        ("mpnet-nli", {}),
        ("modernbert-nli", {"prefix": "query: "}),
        ("deberta-nli", {}),
        ("sentence", {"method": "suppositions", "labeled": PAIRS}),
        ("bert-nli", {"method": "suppositions", "labeled": PAIRS}),
        ("roberta-nli", {"template": "sst2", "labeled": None, "method": "zero-shot"}),
        ("bert-nli", {"template": "rte", "labeled": None, "method": "zero-shot"}),
    ],
)
def test_the_cards_code_agrees_with_jaxst(task, checkpoint, tmp_path, kind, settings):
    usual = {"labeled": task["rows"]["labeled"], "method": "supervised", "finetune": {"steps": 0}}
    run = jaxst.train(**usual | settings, model=checkpoint(kind), out=tmp_path)
    folder = tmp_path / "model"
    *_, code = re.findall(r"```python\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL)
    assert "jaxst" not in code
    names = {"folder": str(folder)}
    exec(code, names)
    assert list(names["probabilities"]) == run.model.classes
    [expected] = run.model.predict_proba([example_text(read_spec(folder))])
    np.testing.assert_allclose(list(names["probabilities"].values()), expected, atol=1e-4)
