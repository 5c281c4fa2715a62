"""Reads the records of format 1, which do not say which settings the user gave.

A setting counts as given if it differs from the first release's default.
"""

import yaml
from etils import epath

from jaxst import config as configs
from jaxst.store.settings import Flat, Stored

# What a killed run or experiment could leave in a folder that is otherwise empty.
PARTIAL_FILES = ("run.json.partial", "experiment.json.partial")

# This table is frozen. A setting that it does not list had the default None.
_TABLE = """
auto: {batch_size: 32, c_bar: 1.0, calibrate: true, descriptions: true, drawn_rows: 2000,
  guard: true, k: 10, labeled_batch_size: 4, m: 0.6, pool_rows: 6000, refinements: 10,
  restart: true, rounds: 1, smoothing: 0.5}
cest: {batch_size: 32, c: 10.0, epochs: 1, passes: 10, rounds: 3, tau: 10.0, weight: 0.75}
compute: {dtype: float32, packing: true}
finetune: {batch_size: 16, head_init: probe}
gnc: {alpha: 2.0, batch_size: 16, c_bar: 0.01, confidence_penalty: 0.0, drop_share: 0.0,
  factor: 2.8, labeled_batch_size: 8, lam: 0.5, robust_cost: sgm, squared: false, threshold: 0.0}
mean_teacher: {batch_size: 32, decay: 0.99, epochs: 2, labeled_batch_size: 8, weight: 10.0}
method: auto
mixtext: {alpha: 0.75, batch_size: 32, epochs: 2, labeled_batch_size: 8, replace_rate: 0.1,
  temperature: 0.5, weight: 10.0}
nest: {batch_size: 32, beta: 0.1, c: 10.0, epochs: 1, gamma: 0.9, k: 5, labeled_batch_size: 8,
  lam: 0.5, m: 0.6, rounds: 3}
optimizer: {clip_norm: 1.0, freeze_layers: 0, freeze_words: true, schedule: linear,
  weight_decay: 0.01}
seed: 0
st: {batch_size: 16, confidence_penalty: 0.0, drop_share: 0.0, epochs: 6, labeled_batch_size: 8,
  lam: 0.5, rounds: 1, threshold: 0.0}
suppositions: {negated: true}
teacher: {model: cross-encoder/nli-deberta-v3-xsmall, shortlist: 4, tokens: 150000}
uda: {annealing: linear, batch_size: 32, epochs: 2, labeled_batch_size: 8, replace_rate: 0.3,
  temperature: 0.4, threshold: 0.8, weight: 1.0}
ust: {batch_size: 32, c: 10.0, epochs: 1, passes: 10, rounds: 3}
vat: {batch_size: 32, epochs: 2, epsilon: 0.3, iterations: 1, labeled_batch_size: 8, weight: 1.0}
"""
_DEFAULTS = configs.flattened(yaml.safe_load(_TABLE))
_DEFAULT_MODELS = ("sentence-transformers/all-MiniLM-L6-v2", "cross-encoder/nli-deberta-v3-xsmall")
# A later setting whose default would change an old run is listed here, with its harmless value.
_ADDED_SINCE: Flat = {"prefix": ""}


def upgraded(asked: Flat, resolved: Flat, run: epath.Path) -> Stored:
    """Converts a record's settings. `asked` has the defaults filled in, and `run` is its folder."""
    # The user's own method may have inherited an option, and its default, from a built-in one.
    inherited = [(f"method_options.{k.partition('.')[2]}", v) for k, v in _DEFAULTS.items()]
    not_given = [*_DEFAULTS.items(), *inherited, *(("model", name) for name in _DEFAULT_MODELS)]
    given = {
        key: value
        for key, value in configs.flattened(asked).items()
        if (key, value) not in not_given and (value is not None or key in _DEFAULTS)
    }
    resolved = _ADDED_SINCE | configs.flattened(resolved)
    if (file := run / "config.yaml").exists():  # Only this file has the accumulation.
        accumulation = yaml.safe_load(file.read_bytes())["compute"]["accumulation"]
        resolved["compute.accumulation"] = accumulation
        given |= {"compute.accumulation": accumulation} if accumulation > 1 else {}
    return Stored(given, resolved)
