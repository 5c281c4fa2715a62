"""Runs the checks in turn, and reports each to the terminal and to a JSON file."""

import functools
import json
import os
import platform
import tempfile
import time
import traceback
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import jax

from jaxst.checks import parity, speed
from jaxst.checks.result import Result
from jaxst.checks.whole_runs import WholeRuns
from jaxst.common.atomic import replacing
from jaxst.errors import JaxstError, suggest
from jaxst.store.identity import versions
from jaxst.training import hosts

GROUPS = ("parity", "training", "resume", "hosts", "speed")
_TRACEBACK_CHARACTERS = 4000


def chosen_groups(names: str | None) -> Collection[str]:
    """Reads "a,b". None means every group."""
    groups = GROUPS if names is None else [name.strip().lower() for name in names.split(",")]
    for name in groups:
        if name not in GROUPS:
            raise JaxstError(f"There is no check {name!r}. {suggest(name, GROUPS)}")
    return groups


def run_checks(groups: Collection[str], out: Path, folder: str | None = None) -> dict[str, Result]:
    """Runs the checks of these `groups`. With several hosts, all of them must call this.

    The first host rewrites `out` before each check, so after a crash or a hang the file names the
    check that was running. `folder` is where saving is tried; by default a temporary one.
    """
    hosts.require_joined()
    hosts.on_leader(lambda: _check_replaceable(out))
    machine, results = _describe_machine(), {}
    report: dict[str, Any] = {"machine": machine, "checks": {}}
    _show("{devices} x {device_kind} on {hosts} host(s)".format(**machine))
    with tempfile.TemporaryDirectory() as scratch:
        for name, check in _checks(Path(scratch), folder).items():
            if name.partition(":")[0] not in groups:
                continue
            report["checks"][name] = {"status": "unfinished"}
            hosts.on_leader(lambda: _write(out, report))
            began = time.monotonic()
            status, summary, figures = results[name] = _attempt(check)
            seconds = round(time.monotonic() - began, 1)
            report["checks"][name] = dict(figures, status=status, summary=summary, seconds=seconds)
            _show(f"{status:<9}{name}: {summary}")
    hosts.on_leader(lambda: _write(out, report))
    return results


def _checks(scratch: Path, folder: str | None) -> dict[str, Callable[[], Result]]:
    runs = WholeRuns(scratch, folder)
    return {
        **parity.checks(scratch),
        "training": runs.default_method,
        "resume": runs.resume,
        "hosts": runs.hosts_agree,
        "speed": functools.partial(speed.throughput, scratch),
    }


def _attempt(check: Callable[[], Result]) -> Result:
    """Runs a check. Any error is its result, and a failure on one host is a failure on all."""
    try:
        result = check()
    except Exception as error:
        summary = f"{type(error).__name__}: {error}".splitlines()[0][:200]
        trace = traceback.format_exc()[-_TRACEBACK_CHARACTERS:]
        result = Result("failed", summary, {"traceback": trace})
    everywhere = [Result(*own) for own in hosts.gather([*result[:2], dict(result.figures)])]
    return next((own for own in everywhere if own.status == "failed"), everywhere[0])


def _describe_machine() -> dict[str, Any]:
    device = jax.local_devices()[0]
    return {
        "system": platform.platform(),
        "cores": os.cpu_count(),
        "hosts": jax.process_count(),
        "devices": jax.device_count(),
        "device_kind": device.device_kind,
        "runtime": device.client.platform_version,
        "versions": versions(),
        "xla_flags": os.environ.get("XLA_FLAGS"),
        "matmul_precision": jax.config.values["jax_default_matmul_precision"],
    }


def _show(line: str) -> None:
    if hosts.is_leader():
        print(line, flush=True)


def _check_replaceable(out: Path) -> None:
    if out.is_file() and out.stat().st_size:
        with out.open("rb") as file:
            if not file.read(20).replace(b"\r", b"").startswith(b'{\n  "machine"'):
                raise JaxstError(
                    f"{out} exists, and is no check's result. Give --out another name."
                )


def _write(out: Path, report: dict[str, Any]) -> None:
    out.parent.mkdir(parents=True, exist_ok=True)
    with replacing(out) as partial:
        partial.write_text(json.dumps(report, indent=2) + "\n")
