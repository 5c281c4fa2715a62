"""Where a run's progress goes: stderr, `log.jsonl`, TensorBoard and the user's callback."""

import contextlib
import json
import sys
import tempfile
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from etils import epath
from tqdm import tqdm

from jaxst.errors import JaxstError
from jaxst.methods import Plan
from jaxst.store.folder import copy_tree
from jaxst.store.locks import explaining_refusal, is_remote
from jaxst.training.seen import Measures

if TYPE_CHECKING:
    from tensorboardX import SummaryWriter

Event = dict[str, Any]
Callback = Callable[[Event], Any]
OnProgress = Callable[[str, int, int], Any]

_SHOWN = ("steps", "chosen", "weight", "mu", "passed", "loss")


def progress_bar(items: Any, label: str, shown: bool = True, unit: str = "batch") -> Any:
    """Shows the time left. Into a file it prints every 15 seconds, and not for a quick task."""
    live = sys.stderr.isatty() or "ipykernel" in sys.modules
    return tqdm(
        items,
        desc=label,
        unit=unit,
        disable=not shown,
        leave=not live,
        mininterval=0.1 if live else 15,
        maxinterval=60,
        delay=0 if live else 2,
    )


def require_tensorboard() -> Any:
    try:
        from tensorboardX import SummaryWriter
    except ImportError:
        raise JaxstError(
            "log.tensorboard needs tensorboardX. Run: pip install tensorboardX"
        ) from None
    return SummaryWriter


class Monitor:
    """The engine's `Observer`. On hosts other than the first, it is silent and writes nothing."""

    def __init__(
        self,
        verbose: bool,
        folder: epath.Path | None = None,
        tensorboard: bool = False,
        callback: Callback | None = None,
    ) -> None:
        self._verbose, self._callback = verbose, callback
        self._log = folder / "log.jsonl" if folder else None
        self._board_folder = folder / "tensorboard" if folder and tensorboard else None
        self._board: SummaryWriter | None = None
        self._staged: tempfile.TemporaryDirectory[str] | None = None
        self._lines: list[str] = []
        self._unsent = False
        self.warnings: list[str] = []
        self.on_plan: Callable[[int, Plan, Measures], None] | None = None
        self.on_progress: OnProgress | None = None

    def track(self, items: range, label: str) -> Iterable[int]:
        for done, item in enumerate(progress_bar(items, label, self._verbose), 1):
            yield item
            if self.on_progress:
                self.on_progress(label, done, len(items))

    def say(self, message: str) -> None:
        if self._verbose:
            tqdm.write(message, file=sys.stderr)

    def warn(self, message: str) -> None:
        """Says `message`, and keeps it for the report and `metrics.json`."""
        if message not in self.warnings:
            self.warnings.append(message)
            self.say(message)

    def begin(self, resumed_from_step: int, round: int) -> None:
        """Forgets what was logged after the checkpoint, since those steps will be taken again."""
        if resumed_from_step:
            self.say(f"Resuming at step {resumed_from_step}, in round {round}.")
        if self._board_folder:
            # tensorboardX can upload, but one failure there ends its thread and blocks training.
            self._staged = tempfile.TemporaryDirectory() if is_remote(self._board_folder) else None
            local = self._staged.name if self._staged else str(self._board_folder)
            self._board = require_tensorboard()(local, purge_step=resumed_from_step + 1)
        if self._log is None:
            return
        for line in self._log.read_text().splitlines(True) if self._log.exists() else ():
            event = json.loads(line) if line.endswith("}\n") else None
            if event is None or event["step"] > resumed_from_step:
                break
            if event["event"] == "step" or event.get("round", round) < round:
                self._lines.append(line)
        self._log.write_text("".join(self._lines))

    def planned(self, round: int, plan: Plan, measures: Measures) -> None:
        if self.on_plan:
            self.on_plan(round, plan, measures)

    def record(self, event: Event) -> None:
        if self._log is not None:
            self._append(self._log, event)
        if self._board is not None:
            for name, value in event.items():
                if isinstance(value, int | float) and name not in ("step", "round"):
                    self._board.add_scalar(f"{event['event']}/{name}", value, event["step"])
        if event["event"] != "step":
            self.flush()
        if event["event"] == "round" and event["steps"]:
            figures = ", ".join(f"{name} {event[name]:.4g}" for name in _SHOWN if name in event)
            self.say(f"Round {event['round']}: {figures}")
        if self._callback is not None:
            self._callback(event)

    def flush(self) -> None:
        """Uploads the logs to a bucket. Its files cannot be appended to, so they are rewritten."""
        if self._log is not None and self._unsent:
            with explaining_refusal(str(self._log)):
                self._log.write_text("".join(self._lines))
            self._unsent = False
        if self._board and self._board_folder and self._staged:
            self._board.flush()
            with explaining_refusal(str(self._board_folder)):
                copy_tree(epath.Path(self._staged.name), self._board_folder)

    def close(self) -> None:
        if self._board is not None:
            self._board.close()
        with self._staged or contextlib.nullcontext():
            self.flush()

    def _append(self, log: epath.Path, event: Event) -> None:
        line = json.dumps(event) + "\n"
        if is_remote(log):
            self._lines.append(line)
            self._unsent = True
        else:
            with log.open("a") as file:
                file.write(line)
