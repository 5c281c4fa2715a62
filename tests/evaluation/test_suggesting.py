import numpy as np

from jaxst.evaluation.suggesting import close_calls, suggest_rows


def test_the_closest_calls_come_first():
    order = close_calls(np.zeros(4, int), np.array([0.9, 0.1, 0.5, 0.3]), np.array([5]))
    assert order.tolist() == [1, 3, 2, 0]


def test_a_class_with_few_labels_goes_ahead():
    guesses, margins = np.array([0, 0, 0, 1]), np.array([0.1, 0.2, 0.3, 0.4])
    assert close_calls(guesses, margins, np.array([50, 50]))[0] == 0
    assert close_calls(guesses, margins, np.array([50, 0]))[0] == 3


def test_every_fourth_row_is_random_however_many_are_asked_at_a_time():
    found = list(suggest_rows(range(9), range(8, -1, -1)))
    assert [row for row, _ in found] == [8, 0, 1, 2, 7, 3, 4, 5, 6]
    assert [row for row, is_random in found if is_random] == [8, 7, 6]
    later = suggest_rows(range(9), range(8, -1, -1), known=[8, 0, 1], answered=3)
    assert list(later) == found[3:]


def test_copies_and_labeled_texts_are_left_out():
    found = suggest_rows(range(5), range(5), text_of="aabcb".__getitem__, known="c")
    assert [row for row, _ in found] == [0, 2]
