"""Held values as the chunks of Dask arrays and DataFrames."""

import sys
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

lazy from dask.task_spec import Task, TaskRef

from mesograph.engine.runner import Held
lazy from mesograph.engine.cluster.futures import on_workers


def current_client() -> Any:
    """The current `distributed.Client`, if any. Whoever made one has imported its package."""
    with suppress(KeyError, ValueError):
        return sys.modules["distributed"].default_client()


def chunk_tasks(
    label: str, functions: Sequence[Callable[[Any], Any]], values: Sequence[Held[Any]], *axes: int
) -> tuple[str, dict[Any, Any]]:
    """A name and a graph, whose chunk `(name, i, *axes)` is the i-th function of the i-th value.

    Values that are on the workers stay there. Others are read by whoever computes the chunk.
    """
    name = f"mesograph-{label}-{uuid.uuid4().hex}"
    graph: dict[Any, Any] = {}
    remote = on_workers(values, current_client()) if "distributed" in sys.modules else None
    for at, (function, held) in enumerate(zip(functions, values, strict=True)):
        key = (name, at, *axes)
        if remote is None:
            graph[key] = Task(key, partial(_of_held, function, held))
        else:
            output, index = remote[at].output, remote[at].index
            graph[output.key] = output.future
            graph[key] = Task(key, _OfBundle(function, index, output.sources), TaskRef(output.key))
    return name, graph


def _of_held(function: Callable[[Any], Any], held: Held[Any]) -> Any:
    return function(held.get())


class _OfBundle:
    """In the driver it keeps the `sources`, from which Dask would make the bundle again."""

    def __init__(self, function: Callable[[Any], Any], index: int, sources: object = None) -> None:
        self._function, self._index, self._sources = function, index, sources

    def __call__(self, bundle: Any) -> Any:
        return self._function(bundle.values[self._index])

    def __reduce__(self) -> tuple[Any, ...]:
        return _OfBundle, (self._function, self._index)
