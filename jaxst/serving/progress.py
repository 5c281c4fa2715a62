"""Shows how many rows of a file are done."""

import contextlib
import sys
from collections.abc import Iterator

from tqdm import tqdm

from jaxst.serving.base import Track


class Progress(tqdm):
    """Into a file it prints every 15 seconds, and nothing for a quick task."""

    def __init__(self, label: str, total: int | None = None, unit: str = " rows") -> None:
        live = sys.stderr.isatty()
        super().__init__(
            desc=label,
            total=total,
            unit=unit,
            leave=not live,
            mininterval=0.1 if live else 15,
            miniters=1,
            delay=0 if live else 15,
            smoothing=0,
        )

    @contextlib.contextmanager
    def over(self, rows: int) -> Iterator[Track]:
        """Counts `rows` more, and yields a tracker that spreads them over their batches."""
        start = self.n

        def track(batches: range) -> Iterator[int]:
            for done, batch in enumerate(batches, 1):
                yield batch
                self.update(max(start + rows * done // len(batches) - self.n, 0))

        yield track
        self.update(start + rows - self.n)


def batch_bar(batches: range, label: str = "scoring", unit: str = "batch") -> Iterator[int]:
    """A tracker that shows a bar of its own."""
    with Progress(label, len(batches), unit) as progress:
        for batch in batches:
            yield batch
            progress.update()
