"""Trains a peer of jaxst on a split, and prints its test scores as JSON.

    python scripts/peers.py setfit SPLIT --seed 0
    python scripts/peers.py scikit-learn SPLIT

They start from all-MiniLM-L6-v2, but `setfit-mpnet` from SetFit's own default. They need the
`bench` extra.
"""

import argparse
import contextlib
import functools
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from make_split import read
from sklearn.metrics import accuracy_score, f1_score, matthews_corrcoef
from sklearn.preprocessing import LabelEncoder, MultiLabelBinarizer

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SETFIT_DEFAULT = "sentence-transformers/paraphrase-mpnet-base-v2"


def column(split: Path, file: str, name: str) -> list[str]:
    return [row[name] for row in read(split / f"{file}.jsonl")[0]]


def setfit(split: Path, seed: int, name: str = MODEL) -> list:
    """The paper's 20 iterations at a batch of 16. SetFit has no use for the pool."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    given = column(split, "labeled", "label")
    multi_label = isinstance(given[0], list)
    encoder = MultiLabelBinarizer() if multi_label else LabelEncoder()
    labels = encoder.fit_transform(given).tolist()
    rows = Dataset.from_dict({"text": column(split, "labeled", "text"), "label": labels})
    model = SetFitModel.from_pretrained(
        name, multi_target_strategy="one-vs-rest" if multi_label else None
    )
    with tempfile.TemporaryDirectory() as scratch:
        arguments = TrainingArguments(
            output_dir=scratch,
            num_iterations=20,
            batch_size=16,
            seed=seed,
            save_strategy="no",
            report_to="none",
        )
        Trainer(model=model, args=arguments, train_dataset=rows).train()
    return list(encoder.inverse_transform(np.asarray(model.predict(column(split, "test", "text")))))


def scikit_learn(split: Path, seed: int) -> list[str]:
    """`SelfTrainingClassifier` around a logistic head on frozen embeddings. It draws nothing."""
    from sentence_transformers import SentenceTransformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.semi_supervised import SelfTrainingClassifier

    encoder = SentenceTransformer(MODEL)
    labeled, pool, test = (
        encoder.encode(column(split, file, "text")) for file in ("labeled", "unlabeled", "test")
    )
    classes, labels = np.unique(column(split, "labeled", "label"), return_inverse=True)
    head = SelfTrainingClassifier(LogisticRegression(C=30, max_iter=1000))
    head.fit(np.concatenate([labeled, pool]), np.concatenate([labels, np.full(len(pool), -1)]))
    return classes[head.predict(test)].tolist()


PEERS = {
    "setfit": setfit,
    "setfit-mpnet": functools.partial(setfit, name=SETFIT_DEFAULT),
    "scikit-learn": scikit_learn,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("split", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    with contextlib.redirect_stdout(sys.stderr):
        predicted = PEERS[args.peer](args.split, args.seed)
    truth = column(args.split, "test", "label")
    if isinstance(truth[0], list):
        masks = MultiLabelBinarizer().fit([*truth, *predicted]).transform
        truth, predicted = masks(truth), masks(predicted)
        scores = {"micro_f1": f1_score(truth, predicted, average="micro")}
    else:
        scores = {"matthews": matthews_corrcoef(truth, predicted)}
    scores["macro_f1"] = f1_score(truth, predicted, average="macro", zero_division=0)
    print(json.dumps({"test": {"accuracy": accuracy_score(truth, predicted), **scores}}))


if __name__ == "__main__":
    main()
