import hashlib
import json
import runpy

import pytest

from jaxst.config import DataConfig
from jaxst.experiments import draws
from jaxst.experiments.design import TaskConfig
from jaxst.experiments.task_data import read_task
from tests import toy


def test_a_draw_follows_the_hash_and_skips_repeated_and_held_out_texts():
    texts = [*"abcdefgh", "i"]
    order = sorted(range(8), key=lambda row: hashlib.sha256(b"7" + texts[row].encode()).digest())
    assert draws.draw_training(texts, ["x"] * 9, ["I"], 7, 2, 5) == (order[:2], order[2:7])
    assert len(draws.draw_training(["a", "A", "b"], ["x"] * 3, [], 0, 0, None).pool) == 2
    assert draws.draw_training(["a", "b"], ["x", None], [], 0, 5, None) == ([0], [1])


@pytest.mark.parametrize("columns", [["text"], ["text_a", "text_b"]])
def test_an_experiment_draws_what_the_script_writes(tmp_path, pytestconfig, columns):
    for name, rows in {"train": toy.rows(60, 0), "test": toy.rows(5, 0) + toy.rows(9, 1)}.items():
        # The reader replaces no-break spaces, which must not change the order.
        records = [dict.fromkeys(columns, f"{t}\xa0w0") | {"label": label} for t, label in rows]
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, records)))
    script = runpy.run_path(str(pytestconfig.rootpath / "scripts" / "make_split.py"))
    script["write_split"](tmp_path, tmp_path / "split", seed=3, per_class=2, pool=40, test=6)

    def written(name):
        text = (tmp_path / "split" / f"{name}.jsonl").read_text("utf-8").replace("\xa0", " ")
        return [{"label": None} | json.loads(line) for line in text.splitlines()]

    files = {name: str(tmp_path / f"{name}.jsonl") for name in ("train", "test")}
    data = read_task(TaskConfig(**files, per_class=2, pool=40, test_rows=6), DataConfig(), print)
    labeled, pool, _ = data.split(3, pool_labels=False)
    assert labeled.table.to_pylist() == written("labeled")
    assert pool.table.to_pylist() == written("unlabeled")
    assert data.tests["test"].table.to_pylist() == written("test")
    everything = data.split(3, pool_labels=True).labeled
    assert everything.table.to_pylist() == written("labeled") + written("pool_gold")
    assert data.split(4, pool_labels=False).labeled.texts() != labeled.texts()
