"""A process that is killed while it writes."""

import signal
import subprocess
import sys

from jaxst.common import atomic

_WRITER = """
import os, pathlib, runpy, signal, sys
module, folder, kind = sys.argv[1:]
with runpy.run_path(module)["temporary_path"](pathlib.Path(folder)) as partial:
    if kind == "folder":
        partial.mkdir()
        partial /= "file"
    partial.write_text("half")
    os.kill(os.getpid(), signal.SIGKILL)
"""


def kill_while_writing(folder, kind="file"):
    status = subprocess.call([sys.executable, "-c", _WRITER, atomic.__file__, folder, kind])
    assert status == -signal.SIGKILL
    assert any(folder.iterdir())
