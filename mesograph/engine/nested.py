"""Nested values: their leaves, their size, and a JSON layout so that storing them needs no pickle."""

import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, cast

import numpy as np
import pyarrow as pa

SCALARS = (type(None), bool, int, float, str, slice, np.generic)


def map_leaves[T](function: Callable[[Any], Any], value: T) -> T:
    """A copy of the containers of `value`, with `function` applied to whatever else is not a scalar."""
    if isinstance(value, dict):
        return cast(T, {key: map_leaves(function, item) for key, item in value.items()})
    if isinstance(value, list | tuple):
        items = [map_leaves(function, item) for item in value]
        return cast(T, items if isinstance(value, list) else tuple.__new__(type(value), items))
    return value if isinstance(value, SCALARS) else cast(T, function(value))


def leaves_of(value: Any) -> list[Any]:
    leaves: list[Any] = []
    map_leaves(leaves.append, value)
    return leaves


def size_of(value: Any) -> int:
    """The bytes of the arrays and tables in `value`."""
    return sum(getattr(leaf, "nbytes", 0) for leaf in leaves_of(value))


def table_bytes(table: pa.Table) -> pa.Buffer:
    """Arrow's own stream format. A pickle of a slice would hold the whole table."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return sink.getvalue()


def read_table(content: Any) -> pa.Table:
    return pa.ipc.open_stream(pa.py_buffer(content)).read_all()


def flatten(value: Any, leaves: list[Any]) -> Any:
    """The layout of `value`. Whatever is neither a scalar nor a container is appended to `leaves`."""
    if isinstance(value, np.generic):
        return ["scalar", value.dtype.str, value.item()]
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, slice):
        return ["slice", *(flatten(item, leaves) for item in (value.start, value.stop, value.step))]
    if isinstance(value, dict):
        return ["dict", *(flatten(item, leaves) for item in value.items())]
    if isinstance(value, list | tuple):
        kind = type(value)
        name = f"{kind.__module__}:{kind.__qualname__}" if hasattr(kind, "_fields") else kind.__name__
        return [name, *(flatten(item, leaves) for item in value)]
    leaves.append(value)
    return ["leaf", len(leaves) - 1]


def unflatten(layout: Any, leaves: Sequence[Any]) -> Any:
    if not isinstance(layout, list):
        return layout
    kind, *items = layout
    if kind == "leaf":
        return leaves[items[0]]
    if kind == "scalar":
        return np.dtype(items[0]).type(items[1])
    values = [unflatten(item, leaves) for item in items]
    if kind == "slice":
        return slice(*values)
    plain = {"list": list, "tuple": tuple, "dict": dict}.get(kind)
    return plain(values) if plain else _named_tuple(kind, values)


def _named_tuple(name: str, values: list[Any]) -> tuple[Any, ...]:
    """A stored name runs no code: only this package is ever imported, and no constructor is called."""
    module, _, attribute = name.partition(":")
    found = import_module(module) if module.startswith("mesograph.") else sys.modules.get(module)
    kind: Any = getattr(found, attribute, None)
    if len(getattr(kind, "_fields", ())) != len(values):
        raise ValueError(f"{name} is not a named tuple of {len(values)} fields")
    return cast(tuple[Any, ...], tuple.__new__(kind, values))
