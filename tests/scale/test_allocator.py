"""The library leaves the process as it found it, unless the program calls `tune_process`."""

import json
import platform
import subprocess
import sys

PROGRAM = """
import json, sys
import jax

looked_up = []  # ctypes must look a function up before it can call it.
sys.addaudithook(lambda event, args: event == "ctypes.dlsym" and looked_up.append(args[1]))
before = dict(jax.config.values)

def changes():
    settings = [name for name, value in before.items() if jax.config.values[name] != value]
    return settings + ["mallopt"] * ("mallopt" in looked_up)

import jaxst
from jaxst.training import allocator

jaxst.train(sys.argv[1], method="supervised", out=sys.argv[2]).model.predict(["rain"])
by_the_library = changes()
allocator.tune_process()
with allocator.keeping_freed_memory():
    print(json.dumps([by_the_library, changes(), jax.default_backend()]))
"""


def test_only_tune_process_changes_the_process(task_files, tmp_path, pytestconfig):
    command = [sys.executable, "-c", PROGRAM, task_files["config"], tmp_path]
    printed = subprocess.check_output(command, cwd=pytestconfig.rootpath, text=True)
    by_the_library, when_tuned, backend = json.loads(printed.splitlines()[-1])
    assert by_the_library == []
    assert "jax_cpu_enable_async_dispatch" in when_tuned
    assert ("mallopt" in when_tuned) == (platform.libc_ver()[0] == "glibc" and backend == "cpu")
