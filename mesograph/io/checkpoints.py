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

from mesograph.engine.nested import map_leaves
from mesograph.engine.runner import InMemory, Runner
from mesograph.errors import RunError
from mesograph.io import storage
from mesograph.io.stored import BlockFile, Joined, Stored, block_file, records_of, reference
from mesograph.io.work_dir import WorkDir

LEAST_SECONDS = 2.0
WORK_FOR_EACH_SAVE = 20  # so that saving takes a twentieth of the time at most


@dataclass
class _Call:
    name: str
    unsaved: InMemory[Any] | None = None
    saved: list[Any] | None = None
    files: set[BlockFile] = field(default_factory=set)  # kept from deletion by being referred to here
    inner: list[_Call] = field(default_factory=list)
    entered: int = 0

    def walk(self) -> Iterator[_Call]:
        yield self
        for call in self.inner:
            yield from call.walk()

    def manifest(self) -> list[Any]:
        return [self.name, self.saved, [call.manifest() for call in self.inner]]


class Checkpointer:
    """`take_over` turns a state that was read back into the form that the runner works on."""

    def __init__(
        self, work: WorkDir, identity: str, take_over: Callable[[Any], Any], seconds: float | None = None
    ) -> None:
        self._work, self._identity, self._take_over, self._seconds = work, identity, take_over, seconds
        self._open = [_Call("job")]
        self._on_disk: list[set[BlockFile]] = []
        self._due = time.monotonic() + (LEAST_SECONDS if seconds is None else seconds)

    def restore(self, runner: Runner) -> bool | None:
        """Whether the checkpoint is whole and belongs to this job, or None if there is none."""
        try:
            if not storage.exists(self._work.checkpoint):
                return None
            try:
                root = self._read(runner)
            except RunError, ValueError, KeyError, TypeError:
                storage.remove(self._work.checkpoint)
                return False
            self._open, self._on_disk = [root], [call.files for call in root.walk()]
            return True
        finally:
            self._work.inherited.clear()

    def iterate[State](
        self, start: Callable[[], State], step: Callable[[State], State], done: Callable[[State], bool]
    ) -> State:
        call = self._enter(_name(start))
        self._open.append(call)
        try:
            state: State
            if call.saved is None:
                state = self._record(call, start())
            else:
                state = self._take_over(map_leaves(_copy, self._reference(call.saved).get()))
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

    def _record[State](self, call: _Call, state: State) -> State:
        # The driver may go on to change its own arrays before the next save.
        call.unsaved = InMemory(map_leaves(_copy, state))
        call.inner, call.entered = [], 0
        if time.monotonic() >= self._due:
            self._save()
        return state

    def _save(self) -> None:
        began = time.monotonic()
        root = self._open[0]
        with self._work.writing() as writer:
            for call in root.walk():
                if call.unsaved is not None:
                    stored = writer.put(call.unsaved.get())
                    call.unsaved, call.saved = None, self._describe(stored)
                    call.files = {record.file for record in records_of(stored)}
        calls = root.manifest()
        manifest = {"identity": self._identity, "checksum": _checksum(calls), "calls": calls}
        with storage.reaching(self._work.checkpoint, "write", RunError):
            storage.write_text(self._work.checkpoint, json.dumps(manifest))
        self._on_disk = [call.files for call in root.walk()]
        self._work.sweep()
        now = time.monotonic()
        pause = max(LEAST_SECONDS, WORK_FOR_EACH_SAVE * (now - began))
        self._due = now + (pause if self._seconds is None else self._seconds)

    def _read(self, runner: Runner) -> _Call:
        manifest = json.loads(storage.read_text(self._work.checkpoint))
        if (manifest["identity"], manifest["checksum"]) != (self._identity, _checksum(manifest["calls"])):
            raise ValueError("the checkpoint is damaged, or another job's")
        records: set[Stored] = set()
        root = self._revive(records, *manifest["calls"])
        if not all(runner.map(_is_sound, records)):
            raise ValueError("a block of the checkpoint is damaged")
        return root

    def _revive(self, records: set[Stored], name: str, saved: list[Any] | None, inner: list[Any]) -> _Call:
        needed = [] if saved is None else list(records_of(self._reference(saved)))
        records.update(needed)
        calls = [self._revive(records, *call) for call in inner]
        return _Call(name, None, saved, {record.file for record in needed}, calls)

    def _describe(self, held: Any) -> list[Any]:
        inner = [self._describe(piece) for piece in held.inner]
        if isinstance(held, Joined):
            return [held.key, inner]
        path = held.file.url.removeprefix(f"{self._work.folder}/")
        return [held.key, inner, path, held.offset, held.size, held.checksum]

    def _reference(self, description: list[Any]) -> Any:
        key, pieces, *place = description
        inner = [self._reference(piece) for piece in pieces]
        if not place:
            return reference(Joined, key, inner)
        return reference(Stored, key, block_file(f"{self._work.folder}/{place[0]}"), *place[1:], inner)


def _is_sound(record: Stored) -> bool:
    try:
        record.read()
    except RunError:
        return False
    return True


def _copy(leaf: Any) -> Any:
    return leaf.copy(order="K") if isinstance(leaf, np.ndarray) else leaf


def _name(function: Callable[..., Any]) -> str:
    return _name(function.func) if isinstance(function, partial) else getattr(function, "__qualname__", "")


def _checksum(calls: list[Any]) -> str:
    return hashlib.sha256(json.dumps(calls).encode()).hexdigest()
