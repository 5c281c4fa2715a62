"""Two hosts on loopback that disagree, fail or are signalled, one at a time."""

import numpy as np
import pytest

from tests import toy
from tests.scale import worker


@pytest.fixture(scope="module")
def pod(task_files, tmp_path_factory):
    spec = {"folder": tmp_path_factory.mktemp("pod"), "port": worker.free_port()}
    started = (worker.start("mishaps", config=task_files["config"], host=h, **spec) for h in (0, 1))
    return spec["folder"], worker.finish(*started)


@pytest.mark.parametrize(
    ("mishap", "message"),
    [
        ("order", "The hosts disagree on the unlabeled rows"),
        ("setting", "The hosts disagree on the setting seed: host 0 has 0, and host 1 has 1"),
        ("file", "missing.csv"),
        ("set-up", "Interrupted"),
    ],
)
def test_every_host_stops_with_the_reason_before_anything_is_written(pod, mishap, message):
    folder, hosts = pod
    assert [message in found[mishap] for found in hosts] == [True, True], hosts[0][mishap]
    assert not (folder / mishap).exists()


def test_a_signal_to_one_host_stops_both_and_the_run_resumes(pod):
    for found in pod[1]:
        assert found["training"].startswith("Interrupted")
        assert found["resumed"]["resumed_from_step"] > 0


def test_a_host_that_fits_another_head_takes_the_first_hosts(pod, finished):
    folder, _ = pod
    np.testing.assert_array_equal(*(toy.weights(folder / n) for n in ("other head", "signalled")))
    np.testing.assert_allclose(
        toy.weights(folder / "other head"), toy.weights(finished[0]), atol=2e-3
    )
