"""Defaults of a new run that depend on its effort, its rows and its hardware.

They lie beneath the user's settings, and the run's record keeps the values that they gave.
"""

import math
import statistics
from typing import NamedTuple

import jax

from jaxst.config import Config
from jaxst.data.tables import Rows
from jaxst.errors import JaxstError
from jaxst.methods import Auto, Method
from jaxst.store.settings import Flat
from jaxst.task import heads
from jaxst.task.checking import default_model
from jaxst.task.inputs import Inputs
from jaxst.task.language import foreign_rows

_NO_FINE_TUNING = {"finetune.steps": 0, "finetune.folds": 1}
_EFFORTS: dict[tuple[str, str], Flat] = {
    ("auto", "quick"): {**_NO_FINE_TUNING, "auto.rounds": 0},
    ("auto", "thorough"): {
        "auto.rounds": 2,
        "auto.pool_rows": 20_000,
        "auto.drawn_rows": 6000,
        "optimizer.freeze_layers": 0,
    },
    ("supervised", "quick"): _NO_FINE_TUNING,
}
_WEAK_DRAWN_ROWS = 4000
# The votes that contradict the labeler are what a good source can teach, so they keep more weight.
_WEAK_C_BAR = 2.0
# A step's time and memory follow its tokens, so longer texts than this come in smaller batches.
_USUAL_BYTES, _MOST_SHRINKING = 400, 4
_MANY_FOREIGN = 0.08  # In English data sets, up to 1% of the rows are taken for another language.
_ROUND_SIZES = ("drawn_rows", "batch_size", "labeled_batch_size")
# The refinement between rounds runs on one host, in a time that grows with the square of the rows.
_MOST_GROWTH, _GROWTH_PER_DEVICE, _MOST_POOL_ROWS = 8, 4, 50_000


class Presets(NamedTuple):
    settings: Flat
    notes: list[str]


def presets(config: Config, method: Method, inputs: Inputs, accelerators: int | None) -> Presets:
    """`accelerators` is the number of GPUs or TPU chips, or None for those that are present."""
    settings = dict(_for_effort(config))
    if config.method == "auto" and inputs.pool is not None:
        if config.has_votes:  # Each weak label is evidence, so far more of the pool is used.
            drawn = max(_WEAK_DRAWN_ROWS, settings.get("auto.drawn_rows", 0))
            settings |= {
                "auto.pool_rows": _MOST_POOL_ROWS,
                "auto.drawn_rows": min(drawn, 2 * len(inputs.pool)),
                "auto.c_bar": _WEAK_C_BAR,
            }
        if accelerators is None:
            accelerators = 0 if jax.default_backend() == "cpu" else jax.device_count()
        settings |= _grown(settings, len(inputs.pool), accelerators)
        if not (accelerators or config.data.max_length or config.data.truncation or inputs.is_pair):
            settings |= _shrunk(settings, inputs.pool)
    if config.model or default_model(config, method.needs, inputs) != heads.SENTENCE_MODEL:
        return Presets(settings, [])
    chosen = for_language(inputs)
    return Presets(settings | chosen.settings, chosen.notes)


def for_language(inputs: Inputs) -> Presets:
    """Chooses the multilingual model if the pool or the labeled rows need it."""
    sets = {"unlabeled": inputs.pool, "labeled": inputs.labeled}
    found = {role: foreign_rows(rows) for role, rows in sets.items() if rows}
    for role, (share, language) in found.items():
        if share >= _MANY_FOREIGN:
            settings: Flat = {"model": heads.MULTILINGUAL_MODEL}
            if share >= 0.5:  # The default teacher reads only English.
                settings["teacher.model"] = None
            note = (
                f"{share:.0%} of the {role} rows are clearly not in English (most seem to be in "
                f"{language!r}), so the default model is the multilingual "
                f"{heads.MULTILINGUAL_MODEL}. Choose another with --model."
            )
            return Presets(settings, [note])
    return Presets({}, [])


def _for_effort(config: Config) -> Flat:
    if config.effort != "normal" and (config.method, config.effort) not in _EFFORTS:
        raise JaxstError(
            f"The method {config.method} has no effort {config.effort!r}. Remove --effort, or use "
            "--method auto."
        )
    return _EFFORTS.get((config.method, config.effort), {})


def _shrunk(settings: Flat, pool: Rows) -> Flat:
    """On a CPU, a round trains on fewer long texts, in as many steps."""
    size = statistics.mean(len(str(text).encode()) for text in pool.spaced_texts())
    factor = min(int(size / _USUAL_BYTES), _MOST_SHRINKING)
    usual = _usual(settings, _ROUND_SIZES)
    return {name: max(value // factor, 1) for name, value in usual.items() if factor > 1}


def _grown(settings: Flat, pool: int, accelerators: int) -> Flat:
    """On accelerators, more of a large pool is used, in larger batches and as many steps."""
    usual = _usual(settings, ("pool_rows", *_ROUND_SIZES))
    needed = math.ceil(pool / usual["auto.pool_rows"])
    factor = min(needed, _GROWTH_PER_DEVICE * accelerators, _MOST_GROWTH)
    if factor < 2:
        return {}
    grown = {name: factor * value for name, value in usual.items()}
    return grown | {"auto.pool_rows": min(grown["auto.pool_rows"], _MOST_POOL_ROWS)}


def _usual(settings: Flat, names: tuple[str, ...]) -> Flat:
    return {f"auto.{name}": settings.get(f"auto.{name}", getattr(Auto(), name)) for name in names}
