"""One of two hosts, which meets each kind of mishap in turn and prints how its run ended.

python -m tests.scale.mishaps '{"config": ..., "folder": ..., "host": 0, "port": ...}'
"""

import json
import signal
import sys
from pathlib import Path
from unittest import mock

from tests import toy
from tests.scale import worker


def main(config, folder, host, port):
    worker.join(host, port)

    import numpy as np

    import jaxst
    from jaxst.engine import trainer, warm_start
    from jaxst.runs import pipeline

    def ending(name, **settings):
        try:
            return jaxst.train(config, **settings, out=Path(folder, name)).metrics
        except (jaxst.JaxstError, KeyboardInterrupt) as error:
            return f"{type(error).__name__}: {error}"

    def on_second_host(owner, name, change):
        original = getattr(owner, name)
        changed = lambda *args, **named: change(original(*args, **named))  # noqa: E731
        return mock.patch.object(owner, name, changed if host else original)

    def signalled(result):
        signal.raise_signal(signal.SIGTERM)
        return result

    pool = toy.texts(toy.rows(101, 1))
    found = {
        "order": ending("order", unlabeled=pool[::-1] if host else pool),
        "setting": ending("setting", seed=host),
        "file": ending("file", test="missing.csv" if host else None),
    }
    with on_second_host(pipeline, "prepare", signalled):
        found["set-up"] = ending("set-up")
    with on_second_host(trainer, "train_step", signalled):
        found["training"] = ending("signalled")
    found["resumed"] = ending("signalled")
    with on_second_host(warm_start, "fit_head", lambda h: h | {"bias": np.float32([9, 0, 0])}):
        found["other head"] = ending("other head")
    print(json.dumps(found))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
