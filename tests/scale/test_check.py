"""`jaxst check`, on this machine and with faults planted in it."""

import json

import pytest

from jaxst import cli
from jaxst.checks import parity, speed, synthetic
from jaxst.training import allocator


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.setattr(allocator, "tune_process", lambda: None)
    monkeypatch.setattr(speed, "_MODEL", synthetic.SMALL)
    for sizes in ("_CPU_SIZES", "_ACCELERATOR_SIZES"):
        monkeypatch.setattr(speed, sizes, (8, 2, 256))
    monkeypatch.setattr(parity, "_PATHS", {"bfloat16": parity._PATHS["bfloat16"]})

    def run(*flags):
        status = cli.main(["check", "--out", str(tmp_path / "check.json"), *flags])
        return status, json.loads((tmp_path / "check.json").read_text())["checks"]

    return run


def test_a_sound_machine_passes(check):
    status, found = check()
    assert {name: one["status"] for name, one in found.items()} == {
        **dict.fromkeys(["parity: bfloat16", "training", "resume"], "passed"),
        "hosts": "skipped",
        "speed": "measured",
    }
    assert status == 0
    assert 0 < found["parity: bfloat16"]["logits"] < 0.05
    assert 0 < found["speed"]["training_share"] < 1


def test_a_wrong_result_and_a_crash_both_fail_and_reach_the_file(check, monkeypatch, capsys):
    monkeypatch.setitem(parity._LIMITS, "bfloat16", 1e-6)
    monkeypatch.setattr(speed, "Workload", lambda *_: 1 / 0)
    status, found = check("--only", "parity, Speed")
    assert (status, [one["status"] for one in found.values()]) == (2, ["failed", "failed"])
    assert "ZeroDivisionError" in found["speed"]["traceback"]
    assert "These checks failed: parity: bfloat16; speed." in capsys.readouterr().err


def test_an_unknown_check_is_refused(capsys):
    assert cli.main(["check", "--only", "sped"]) == 2
    assert "Did you mean 'speed'" in capsys.readouterr().err
