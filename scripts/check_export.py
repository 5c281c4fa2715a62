"""Checks that saved models give the same probabilities without jaxst as with it.

    python scripts/check_export.py runs/tickets/model [MORE ...]

Needs the `bench` extra. Exits with 1 if any probability differs by over 1e-4.
"""

import argparse
import sys
from pathlib import Path

import jax
import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import jaxst
from jaxst.data.templates import Text
from jaxst.store.saved_model import Spec, read_spec

TOLERANCE = 1e-4
TEXTS = [
    "My card was charged twice for the same order.",
    "Shares rose 3.5% after the café chain's results",
    "ok",
    "The striker scored in the last minute, and the crowd went home happy. " * 60,
]


def with_sentence_transformers(folder: Path, inputs: list[Text]) -> np.ndarray:
    model = SentenceTransformer(str(folder), device="cpu")
    return model.encode(inputs, convert_to_tensor=True).softmax(-1).numpy()


@torch.inference_mode()
def with_transformers(folder: Path, inputs: list[Text], spec: Spec) -> np.ndarray:
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForSequenceClassification.from_pretrained(folder)
    rows = []
    for text in inputs:
        filled = spec.wording.prompts(text)
        sides = map(list, zip(*(prompt.parts for prompt in filled), strict=True))
        logits = model(**tokenizer(*sides, padding=True, truncation=True, return_tensors="pt"))[0]
        rows.append(class_logits(logits, spec).softmax(-1).numpy())
    return np.stack(rows)


def class_logits(logits: torch.Tensor, spec: Spec) -> torch.Tensor:
    if spec.entailment is None:
        return logits[0]
    true, false = logits[:, spec.entailment.entailment], logits[:, spec.entailment.contradiction]
    if spec.entailment.true_class is None:
        return true - false
    return torch.cat([false, true] if spec.entailment.true_class else [true, false])


def largest_difference(folder: Path) -> float:
    model = jaxst.load(folder)
    spec = read_spec(folder) or sys.exit(f"Give the model folder of the run: {folder / 'model'}")
    # The other libraries have no head-tail truncation, so such a model skips the long text.
    texts = TEXTS if spec.wording.truncation == "head" else TEXTS[:-1]
    inputs = [(text, "It is money.") for text in texts] if spec.is_pair else list(texts)
    with jax.default_matmul_precision("highest"):
        ours = model.predict_proba(inputs)
    if (folder / "modules.json").exists():
        theirs = with_sentence_transformers(folder, inputs)
    else:
        theirs = with_transformers(folder, inputs, spec)
    return float(np.abs(ours - theirs).max())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folders", nargs="+", type=Path, help="a run's model/ folder")
    differences = {folder: largest_difference(folder) for folder in parser.parse_args().folders}
    for folder, difference in differences.items():
        print(f"{folder}: probabilities differ by at most {difference:.1e}")
    return 0 if all(difference <= TOLERANCE for difference in differences.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
