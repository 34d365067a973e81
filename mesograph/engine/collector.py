"""The garbage collector of a process that is ours alone: the command, or a local worker."""

import atexit
import gc


def calm_collector() -> None:
    """Much of a small job is the collector going over the libraries' objects, as they load and at exit."""
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
