"""Runs that the first release left unfinished end as they would have there."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import jaxst
from tests.stored.make import PROBES
from tests.stored.make_resumable import RUNS

LATER_DEFAULTS = {"nest.k": 1, "nest.lam": 0.9, "gnc.c_bar": 1.0, "optimizer.schedule": "constant"}


@pytest.mark.parametrize("name", RUNS)
def test_a_run_resumes_under_its_own_defaults(name, change_defaults, tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("format-1-resumable.tar.xz"), tmp_path)
    monkeypatch.chdir(tmp_path)
    change_defaults(LATER_DEFAULTS)
    settings, step = RUNS[name]
    run = jaxst.train("config.yaml", **settings, out=name)
    assert run.metrics["resumed_from_step"] == step
    expected = json.loads(Path("expected.json").read_text())[name]
    # The tolerance is for another kind of CPU. On the same one, the results are equal.
    np.testing.assert_allclose(run.model.predict_proba(PROBES), expected, atol=1e-4)
