"""Orbax checkpoints: a pytree of arrays and a JSON record, saved together or not at all."""

import contextlib
from collections.abc import Iterator
from typing import Any

import chex
import jax
import orbax.checkpoint as ocp
from etils import epath

from jaxst.common.options import Count, NonNegative, options
from jaxst.errors import JaxstError, is_exhaustion

FORMAT = 2  # Format 1 differs only in the state of the method `auto`.


@options
class CheckpointConfig:
    """When a run saves a checkpoint, and how many it keeps. See docs/settings.md."""

    every_seconds: NonNegative = 600.0
    every_round: bool = True
    keep: Count = 1


class Checkpoints:
    """The numbered checkpoints of one run. An old one is deleted only after a newer is complete.

    With `background`, `save` returns once the arrays are copied to the host, and a thread writes
    them. If that fails, the next `save`, `wait` or `close` raises the error.
    """

    def __init__(
        self, folder: epath.PathLike, config: CheckpointConfig, background: bool = False
    ) -> None:
        self._folder = epath.Path(folder)
        self._manager = ocp.CheckpointManager(
            self._folder,
            options=ocp.CheckpointManagerOptions(
                max_to_keep=config.keep,
                enable_async_checkpointing=background,
                cleanup_tmp_directories=True,
            ),
        )

    def save(self, arrays: chex.ArrayTree, record: dict[str, Any]) -> None:
        """Writes the next checkpoint. Every host must call this, and writes its own shards."""
        contents = ocp.args.Composite(
            arrays=ocp.args.StandardSave(_by_name(arrays)),
            record=ocp.args.JsonSave({"format": FORMAT, **record}),
        )
        self.wait()
        with self._writing():
            self._manager.save((self._manager.latest_step() or 0) + 1, args=contents, force=True)

    def wait(self) -> None:
        """Returns once the last checkpoint is complete."""
        with self._writing():
            self._manager.wait_until_finished()

    def newest_format(self) -> int:
        """The format of the newest checkpoint, or today's if there is none."""
        if (number := self._manager.latest_step()) is None:
            return FORMAT
        return self._read(number, record=ocp.args.JsonRestore()).get("format", FORMAT)

    def restore(self, like: Any, partial: bool = False) -> tuple[Any, dict[str, Any]] | None:
        """Reads the newest checkpoint, whichever devices wrote it.

        With `partial`, the checkpoint may hold more arrays than `like` asks for.

        Returns:
          The arrays, with the structure and shardings of the pytree `like`, and the record.
          None if there is no checkpoint.
        """
        number = self._manager.latest_step()
        if number is None:
            return None
        record = self._read(number, record=ocp.args.JsonRestore())
        if record.pop("format", None) not in range(1, FORMAT + 1):
            raise JaxstError(f"A newer jaxst wrote {self._folder}. Upgrade jaxst to resume it.")
        targets = {
            name: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=leaf.sharding)
            for name, leaf in _by_name(like).items()
        }
        if partial:
            wanted = ocp.checkpoint_utils.construct_restore_args(targets)
            args = ocp.args.PyTreeRestore(targets, restore_args=wanted, partial_restore=True)
            with self._reading(number), ocp.PyTreeCheckpointer() as reader:
                saved = reader.restore(self._folder / str(number) / "arrays", args=args)
        else:
            saved = self._read(number, arrays=ocp.args.StandardRestore(targets))

        def pick(path: jax.tree_util.KeyPath, leaf: jax.Array) -> jax.Array:
            return saved[_name(path)] if leaf.size else leaf

        return jax.tree.map_with_path(pick, like), record

    def close(self) -> None:
        with self._writing():
            self._manager.close()

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Orbax, TensorStore and gcsfs each raise their own kinds.
            raise JaxstError(
                f"Could not write a checkpoint in {self._folder} ({_first_line(error)}). Earlier "
                "ones are intact. If the disk is full, free some space, then repeat the command."
            ) from error

    def _read(self, number: int, **item: Any) -> Any:
        with self._reading(number):
            return self._manager.restore(number, args=ocp.args.Composite(**item))[next(iter(item))]

    @contextlib.contextmanager
    def _reading(self, number: int) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if is_exhaustion(error):
                raise
            raise JaxstError(
                f"The checkpoint {self._folder / str(number)} is damaged or cannot be read "
                f"({_first_line(error)}). If a retry fails too, move it away and repeat the "
                "command, to resume from an earlier checkpoint or from the start."
            ) from error


def _name(path: jax.tree_util.KeyPath) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="-")


def _by_name(tree: chex.ArrayTree) -> dict[str, jax.Array]:
    """Flattens `tree`, so that a checkpoint does not depend on its container classes.

    Empty arrays are left out, because Orbax refuses them.
    """
    return {_name(path): leaf for path, leaf in jax.tree.leaves_with_path(tree) if leaf.size}


def _first_line(error: Exception) -> str:
    return (str(error).splitlines() or [type(error).__name__])[0][:200]
