"""A student's folder that an earlier release wrote still gives its probabilities and shares."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import jaxst
from tests.stored.make_student import TEXTS


@pytest.mark.parametrize("name", ["alone", "handing-over"])
def test_a_stored_student_opens_whole(name, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("student-1.tar.xz"), tmp_path)
    model, expected = jaxst.load(tmp_path / name), (tmp_path / name / "expected.json").read_text()
    np.testing.assert_allclose(model.predict_proba(TEXTS), json.loads(expected), atol=1e-4)
    assert (model._predictor.handed_over > 0) == (name == "handing-over")
    with pytest.warns(UserWarning, match="assume"):
        assert all(low < 1 / 3 < high for _, low, high in model.shares(TEXTS).values())
