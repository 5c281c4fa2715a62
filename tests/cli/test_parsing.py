import pytest

from jaxst import JaxstError, config
from jaxst.cli import predict, train
from jaxst.cli.parsing import Parser


def parse(words, command=train):
    command.add_arguments(parser := Parser())
    return parser.parse(words.split())


def test_repeated_files_and_columns_add_up():
    words = "--labeled a --labeled=b --labeled a --unlabeled c,d --weak-labels e,f --weak_labels g"
    asked = config.parse(parse(f"{words} --text-column h --data.text_column i").settings)
    assert (asked.labeled, asked.unlabeled) == (("a", "b"), "c,d")
    assert (asked.weak_labels, asked.data.text_column) == (("e", "f", "g"), ("h", "i"))


@pytest.mark.parametrize(
    "words",
    [
        "--test a --test b",
        "--no-label -1 --no_label -2",
        "--nest.batch_size 1 --nest.batch-size=2",
        "--max-length 8 --data.max_length 9",
    ],
)
def test_another_flag_is_refused_with_two_values(words):
    with pytest.raises(JaxstError, match="is given twice"):
        parse(words)


def test_a_flag_may_repeat_its_value_in_any_command():
    assert parse("--seed 1 --seed 1 --nest.k 2 --nest.k 2").settings == {"seed": "1", "nest.k": "2"}
    with pytest.raises(JaxstError, match="--out is given twice"):
        parse("run file --out a.csv --out b.csv", predict)
