import io
import os
import subprocess
import sys
import threading
from unittest import mock

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from jaxst.data.tables import read
from jaxst.errors import JaxstError

TEXTS = ["one text", "two texts", "three texts"]
COLUMNS = {"text": TEXTS, "label": ["b", "a", None]}
ROWS = list(zip(*COLUMNS.values(), strict=True))


@pytest.fixture
def dataset():
    features = {"text": datasets.Value("string"), "label": datasets.ClassLabel(names=["a", "b"])}
    return datasets.Dataset.from_dict(
        {"text": TEXTS, "label": [1, 0, -1]}, features=datasets.Features(features)
    )


@pytest.fixture
def hub(monkeypatch, tmp_path, dataset):
    splits = datasets.DatasetDict(train=dataset, test=dataset.select([1]))
    monkeypatch.setattr(datasets, "load_dataset", mock.Mock(return_value=splits))
    monkeypatch.chdir(tmp_path)
    return datasets.load_dataset


@pytest.mark.parametrize("make", [list, tuple, iter, np.array, pd.Series, pa.array])
def test_sequences_of_texts(make):
    assert read(make(TEXTS)).texts() == TEXTS


@pytest.mark.parametrize(
    "source",
    [
        COLUMNS,
        {"text": np.array(TEXTS), "label": pd.Series(COLUMNS["label"])},
        ROWS,
        [{"text": text, "label": label} for text, label in ROWS],
        pd.DataFrame(COLUMNS, index=[9, 9, 2]),
        pd.DataFrame(COLUMNS).astype({"text": "string", "label": "category"}),
        pd.DataFrame(COLUMNS).convert_dtypes(),
        pd.DataFrame(ROWS),
        pa.table(COLUMNS),
    ],
)
def test_tables_in_memory(rows_of, source):
    assert rows_of(source, labels="required") == ROWS


def test_tuples_are_pairs_unless_labels_are_required(rows_of):
    assert rows_of([("a", "b")]) == [(("a", "b"), None)]
    assert rows_of([("a", "b", 1)], labels="required") == [(("a", "b"), "1")]
    assert rows_of([("a", "b", 1)], labels="ignored") == [(("a", "b"), None)]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (TEXTS, "no labels"),
        ([], "no rows"),
        ([("a", "b"), "c"], "row 2"),
        ([(1, 2, 3, 4)], "4 values"),
        ({"a", "b"}, "from a set"),
        ("this is a text", "put it in a list"),
    ],
)
def test_bad_sources(source, message):
    with pytest.raises(JaxstError, match=message):
        read(source, labels="required")


def test_an_empty_list_has_no_rows():
    assert read([]).texts() == []


def test_a_dataset_gives_its_class_names_in_every_form(dataset, rows_of, tmp_path):
    dataset.to_parquet(tmp_path / "data.parquet")
    dataset.save_to_disk(tmp_path / "one")
    datasets.DatasetDict(train=dataset, test=dataset.select([1])).save_to_disk(tmp_path / "two")
    paths = [tmp_path / name for name in ["data.parquet", "one", "two#train"]]
    for source in [dataset, dataset.to_iterable_dataset(), *paths]:
        assert rows_of(source) == ROWS
    assert rows_of(dataset.select([2, 0])) == [ROWS[2], ROWS[0]]


def test_a_hub_name(hub, rows_of):
    assert rows_of("owner/set#train") == ROWS
    assert rows_of("owner/set", part="small/test") == ROWS[1:2]
    assert hub.call_args_list == [mock.call("owner/set", None), mock.call("owner/set", "small")]
    with pytest.raises(JaxstError, match="'train', 'test'"):
        read("owner/set")


def test_a_hub_out_of_reach(hub):
    hub.side_effect = ConnectionError("no route")
    with pytest.raises(JaxstError, match=r"no route.*network"):
        read("owner/set")


@pytest.mark.parametrize("name", ["train.cvs", "train", "data/trian", "dta/train.csv", "./a/b", ""])
def test_a_mistyped_path_is_not_looked_up(hub, tmp_path, name):
    (tmp_path / "data").mkdir()
    with pytest.raises(JaxstError, match="no such file"):
        read(name)
    hub.assert_not_called()


def test_a_near_miss_a_folder_and_a_part_that_is_not_there(save, tmp_path):
    path = save("text\na\n", "train.csv")
    with pytest.raises(JaxstError, match=r"Did you mean .*train\.csv"):
        read(tmp_path / "trian.csv")
    with pytest.raises(JaxstError, match=r"folder.*train\.csv"):
        read(tmp_path)
    with pytest.raises(JaxstError, match="Leave out '#test'"):
        read(f"{path}#test")


def test_a_hash_in_a_file_name(save):
    assert read(save("text\na\n", "batch #2.csv")).texts() == ["a"]


def test_standard_input(monkeypatch, rows_of):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"text,label\na,b\n")))
    assert rows_of("-") == [("a", "b")]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe(tmp_path, rows_of):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    threading.Thread(target=pipe.write_text, args=["text,label\na,b\n"], daemon=True).start()
    assert rows_of(pipe) == [("a", "b")]


def test_reading_a_csv_file_loads_no_heavy_library(save):
    script = (
        "import sys; from jaxst.data.tables import read; read(sys.argv[1]);"
        "print(*{'jax', 'datasets', 'pyarrow.parquet'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", script, save("text\na\n")], text=True)
    assert output.strip() == ""
