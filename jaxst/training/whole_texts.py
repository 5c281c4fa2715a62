"""Measures a long text by the mean of its windows, which a pass sees in different batches."""

from collections.abc import Callable, Generator, Iterable, Iterator

import jax
import numpy as np

from jaxst.data import windows
from jaxst.data.packing import EMPTY
from jaxst.training.mesh import start_fetching, to_host
from jaxst.training.seen import Measures, Seen

_BATCHES_TO_WAIT = 256
# Whole texts are measured in batches of one size, so that `measure` compiles once for them.
_BATCH_SIZE = 256


def measured(
    batches: Iterable[tuple[np.ndarray, Seen]],
    measure: Callable[[Seen], Measures],
    counts: np.ndarray,
) -> Iterator[tuple[np.ndarray, Measures]]:
    """Measures each batch, and then measures again each text whose windows have all been seen."""
    waiting: list[Seen] = []
    for number, (texts, seen) in enumerate(batches, 1):
        yield texts, start_fetching(measure(seen))
        if len(slots := np.flatnonzero((texts != EMPTY) & (counts[texts] > 1))):
            waiting.append(_taken(to_host(seen), slots))
        if waiting and number % _BATCHES_TO_WAIT == 0:
            waiting = [(yield from _measure_means(waiting, measure, counts))]
    if waiting:
        yield from _measure_means(waiting, measure, counts)


def _measure_means(
    parts: list[Seen], measure: Callable[[Seen], Measures], counts: np.ndarray
) -> Generator[tuple[np.ndarray, Measures], None, Seen]:
    """Measures the mean of each text that has all its windows, and returns the other windows."""
    seen = jax.tree.map(lambda *arrays: np.concatenate(arrays, _text_axis(arrays[0])), *parts)
    seen = _taken(seen, np.argsort(seen.index, kind="stable"))
    texts, found = np.unique(seen.index, return_counts=True)
    whole = np.flatnonzero(found == counts[texts])
    if len(whole):
        means = jax.tree.map(lambda array: windows.averaged(array, found, _text_axis(array)), seen)
    for start in range(0, len(whole), _BATCH_SIZE):
        places = whole[start : start + _BATCH_SIZE]
        index = np.pad(texts[places], (0, _BATCH_SIZE - len(places)), constant_values=EMPTY)
        yield index, measure(_taken(means, np.resize(places, _BATCH_SIZE))._replace(index=index))
    return _taken(seen, np.flatnonzero(~np.isin(seen.index, texts[whole])))


def _taken(seen: Seen, places: np.ndarray) -> Seen:
    return jax.tree.map(lambda array: array.take(places, _text_axis(array)), seen)


def _text_axis(array: np.ndarray) -> int:
    return max(array.ndim - 2, 0)
