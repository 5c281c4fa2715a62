"""A run in a process of its own, on any number of devices and hosts, that may be killed.

python -m tests.scale.worker '{"config": ..., "out": ..., "devices": 2, ...}'
"""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]


def start(module="worker", **spec):
    command = [sys.executable, "-m", f"tests.scale.{module}", json.dumps(spec, default=str)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, cwd=ROOT, text=True, **pipes)


def finish(*processes, status=0):
    """What each worker printed."""
    try:
        outputs = [process.communicate(timeout=300) for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [p.returncode for p in processes] == [status] * len(processes), outputs
    return [json.loads(out.splitlines()[-1]) if status == 0 else None for out, _ in outputs]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def join(host, port):
    import jax

    address = f"127.0.0.1:{port}"
    jax.config.update("jax_enable_preemption_service", False)  # As `hosts.join_cluster` does.
    jax.distributed.initialize(
        address,
        num_processes=2,
        process_id=host,
        coordinator_bind_address=address,
        cluster_detection_method="deactivate",
    )


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def die_while_saving(folder, number):
    while not list(Path(folder).glob(f"checkpoints/{number}.*tmp*/*/*")):
        time.sleep(0.001)
    die()


def main(config, out, settings=(), devices=1, host=None, port=None, kill_at=None, kill_save=None):
    import jax

    jax.config.update("jax_num_cpu_devices", devices)
    if host is not None:
        join(host, port)

    import jaxst
    from jaxst.engine import loop, trainer
    from jaxst.training import feeding

    seen = {"chosen": [], "rows_built": 0, "events": 0, "split_arrays": 0}

    def spy(owner, name, look):
        original = getattr(owner, name)

        def spied(*args):
            look(*args)
            return original(*args)

        setattr(owner, name, spied)

    def count_rows(source, layout, rows, *_):
        seen["rows_built"] += len(rows)

    def count_split(state, *_):
        seen["split_arrays"] = sum(not a.is_fully_replicated for a in jax.tree.leaves(state))

    def on_event(event):
        seen["events"] += 1
        if event["event"] == "step" and event["step"] == kill_at:
            die()

    spy(loop, "plan_stats", lambda plan, _: seen["chosen"].append(plan.chosen.tolist()))
    spy(feeding, "build_batch", count_rows)
    spy(trainer, "train_step", count_split)
    if kill_save:
        threading.Thread(target=die_while_saving, args=(out, kill_save), daemon=True).start()
    run = jaxst.train(config, **dict(settings), out=out, callback=on_event)
    print(json.dumps(seen | {"metrics": run.metrics}))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
