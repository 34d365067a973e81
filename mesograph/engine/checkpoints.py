"""Saving the loops of a job, so that the same command resumes after a kill.

A job makes the same calls of `iterate` in the same order every time, so a call is known by its position. A
checkpoint is a tree: each call has its latest state, and below it the calls made since that state.
"""

import hashlib
import json
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from mesograph.engine.nested import flatten, unflatten
from mesograph.engine.records import Damaged, Folder, Place, Record, Stored
from mesograph.engine.runner import Held, InMemory
from mesograph.engine.threads import ThreadRunner

LEAST_SECONDS = 0.5
WORK_FOR_EACH_SAVE = 10  # so that saving takes a tenth of the time at most


@dataclass
class _Call:
    name: str
    layout: Any = None  # of its latest state
    leaves: list[Held[Any]] | None = None  # none until it has a state
    bare: list[bool] = field(default_factory=list)  # which leaves the state has as arrays, and not held
    inner: list[_Call] = field(default_factory=list)
    entered: int = 0

    def walk(self) -> Iterator[Held[Any]]:
        yield from self.leaves or ()
        for call in self.inner:
            yield from call.walk()


class Checkpointer:
    """With no `identity` the run cannot be resumed, and saving only spares a cluster from recomputing."""

    def __init__(
        self, folder: Folder, identity: str | None, runner: ThreadRunner, seconds: float | None = None
    ) -> None:
        self._folder, self._identity, self._runner, self._seconds = folder, identity, runner, seconds
        self._open = [_Call("job")]
        self._records = runner.records
        self._in_use: list[Record] = []  # the checkpoint's files stay for as long as they are listed here
        self._saved_at, self._last_bytes = time.monotonic(), 0
        self._values_seconds = self._manifest_seconds = 0.0  # of the last save

    def restore(self) -> bool | None:
        """Whether the checkpoint is whole and belongs to this job, or None if there is none."""
        if (text := self._folder.read_checkpoint()) is None:
            return None
        try:
            manifest = json.loads(text)
            if (manifest["identity"], manifest["checksum"]) != (self._identity, _checksum(manifest["calls"])):
                raise Damaged("the checkpoint is damaged, or another job's")
            root = self._revive({}, *manifest["calls"])
            records = list({self._records[leaf] for leaf in root.walk()})
            self._runner.map(_verify, records)
        except Damaged, ValueError, KeyError, TypeError:
            self._folder.write_checkpoint(None)
            return False
        self._open, self._in_use = [root], records
        return True

    def iterate[State](
        self, start: Callable[[], State], step: Callable[[State], State], done: Callable[[State], bool]
    ) -> State:
        call = self._enter(_name(start))
        self._open.append(call)
        try:
            state: State = self._record(call, start()) if call.leaves is None else self._resume(call)
            while not done(state):
                state = self._record(call, step(state))
            return state
        finally:
            self._open.pop()

    def _enter(self, name: str) -> _Call:
        outer = self._open[-1]
        position = outer.entered
        outer.entered += 1
        if position == len(outer.inner) or outer.inner[position].name != name:
            outer.inner[position:] = [_Call(name)]
        return outer.inner[position]

    def _resume(self, call: _Call) -> Any:
        leaves = zip(call.leaves or (), call.bare, strict=True)
        return unflatten(
            call.layout, [leaf.get() if bare else self._runner.take_over(leaf) for leaf, bare in leaves]
        )

    def _record[State](self, call: _Call, state: State) -> State:
        leaves: list[Any] = []
        call.layout = flatten(state, leaves)
        call.bare = [isinstance(leaf, np.ndarray | pa.Table) for leaf in leaves]
        if self._identity is None:
            call.leaves = [leaf for leaf in leaves if self._runner.has_lineage(leaf)]
        else:
            call.leaves = list(map(_held, leaves))
        call.inner, call.entered = [], 0
        if self._is_due():
            self._save()
        return state

    def _unsaved(self) -> list[Held[Any]]:
        return self._runner.unsaved(self._open[0].walk())

    def _is_due(self) -> bool:
        waited = time.monotonic() - self._saved_at
        if self._seconds is not None or waited < LEAST_SECONDS:
            return self._seconds is not None and waited >= self._seconds
        # The first save holds the graph, and says little of how long a few labels will take.
        share = min(_bytes(self._unsaved()) / (self._last_bytes or 1), 1)
        return waited >= WORK_FOR_EACH_SAVE * (self._manifest_seconds + self._values_seconds * share)

    def _save(self) -> None:
        began, unsaved = time.monotonic(), self._unsaved()
        self._last_bytes = _bytes(unsaved)
        self._runner.save(unsaved, self._folder)
        self._values_seconds = time.monotonic() - began
        if self._identity is not None:
            calls = self._manifest(self._open[0])
            manifest = {"identity": self._identity, "checksum": _checksum(calls), "calls": calls}
            self._folder.write_checkpoint(json.dumps(manifest))
            self._in_use = [self._records[leaf] for leaf in self._open[0].walk()]
        self._folder.sweep()
        self._saved_at = time.monotonic()
        self._manifest_seconds = self._saved_at - began - self._values_seconds

    def _manifest(self, call: _Call) -> list[Any]:
        records = None if call.leaves is None else [self._records[leaf] for leaf in call.leaves]
        places = None if records is None else [[record.file.name, *record.place] for record in records]
        return [call.name, call.layout, places, call.bare, [self._manifest(inner) for inner in call.inner]]

    def _revive(
        self,
        known: dict[Record, Stored],
        name: str,
        layout: Any,
        places: list[Any] | None,
        bare: list[bool],
        inner: list[Any],
    ) -> _Call:
        leaves: list[Held[Any]] = []
        for file, *place in places or ():
            record = Record(self._folder.file(file), Place(*place))
            leaves.append(known.setdefault(record, Stored(record)))
            self._records[leaves[-1]] = record
        calls = [self._revive(known, *call) for call in inner]
        return _Call(name, layout, None if places is None else leaves, bare, calls)


def _held(leaf: Any) -> Any:
    if isinstance(leaf, np.ndarray):  # the driver may go on to change its own arrays before the next save
        return InMemory(leaf.copy(order="K"))
    return InMemory(leaf) if isinstance(leaf, pa.Table) else leaf


def _bytes(values: list[Held[Any]]) -> int:
    return sum(getattr(held, "nbytes", 0) for held in values)


def _verify(record: Record) -> None:
    record.content()


def _name(function: Callable[..., Any]) -> str:
    return _name(function.func) if isinstance(function, partial) else getattr(function, "__qualname__", "")


def _checksum(calls: list[Any]) -> str:
    return hashlib.sha256(json.dumps(calls).encode()).hexdigest()
