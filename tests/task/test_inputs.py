"""Which rows become the labeled rows, the pool and the test rows."""

from pathlib import Path

import pytest

import jaxst
from jaxst import JaxstError
from jaxst.config import DataConfig
from jaxst.runs import pipeline
from jaxst.task.inputs import read_inputs
from tests import toy

FEW, POOL, TEST = toy.rows(9, 0), toy.texts(toy.rows(12, 1)), toy.rows(6, 2)


def test_test_texts_are_left_out_of_training_whatever_their_case_and_spacing():
    labeled = [*FEW, (TEST[0][0].upper(), TEST[0][1])]
    pool = [f" {TEST[1][0]}", TEST[2][0], *POOL]
    inputs = read_inputs(pool, labeled, TEST, DataConfig(max_unlabeled=12))
    assert inputs.digests == read_inputs(POOL, FEW, TEST, DataConfig()).digests
    assert inputs.pool.numbers[0] == 3
    assert any("leaves out 1 labeled row " in note for note in inputs.notes)
    assert any("leaves out 2 unlabeled rows " in note for note in inputs.notes)


@pytest.mark.parametrize(("pool", "labeled"), [(POOL, TEST), (toy.texts(TEST), FEW)])
def test_a_role_that_has_only_test_texts_is_refused(pool, labeled):
    with pytest.raises(JaxstError, match="Give --test other rows"):
        read_inputs(pool, labeled, TEST, DataConfig())


def test_a_run_that_began_with_test_texts_keeps_its_rows_and_says_so():
    inputs = read_inputs(POOL, FEW + TEST, TEST, DataConfig(), first_rules=True)
    assert len(inputs.labeled) == 15
    assert any("test scores are too high" in note for note in inputs.notes)


@pytest.mark.parametrize(
    ("cells", "weak_labels", "labeled"),
    [
        (["sport"] * 2 + [None] * 10, (), 11),
        (["sport"] * 12, (), 9),
        (["sport", None] * 6, ["label"], 9),
    ],
)
def test_a_partly_labeled_pool_adds_to_the_labeled_rows(cells, weak_labels, labeled):
    options = DataConfig(label_column="label")
    inputs = read_inputs({"text": POOL, "label": cells}, FEW, None, options, weak_labels)
    assert (len(inputs.labeled), len(inputs.pool)) == (labeled, 21 - labeled)


def test_another_column_of_the_pool_gives_no_labels():
    pool = {"text": POOL, "category": ["web", None] * 6}
    assert len(read_inputs(pool, FEW, None, DataConfig()).labeled) == 9


def test_a_list_of_paths_is_several_files_each_read_once(tmp_path, monkeypatch):
    def stop(config, method, inputs):
        raise JaxstError(f"{len(inputs.labeled)} and {len(inputs.pool)}")

    monkeypatch.setattr(pipeline, "check_task", stop)
    monkeypatch.chdir(tmp_path)
    toy.write_csv("a.csv", FEW[:4])
    toy.write_csv("b.csv", [*FEW[4:], ("no label", "")], ["sentence", "class"])
    Path("c.txt").write_text("\n".join(POOL[:5]))
    Path("d.txt").write_text("\n".join(POOL[5:]))
    labeled = [Path("a.csv"), Path("b.csv"), tmp_path / "a.csv"]
    with pytest.raises(JaxstError, match="9 and 13"):
        jaxst.train({"unlabeled": ["c.txt", "d.txt", "b.csv"]}, labeled=labeled, model="any")
