"""What a process keeps in memory of the values in the work directory."""

import threading
import time
from collections import Counter, OrderedDict
from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

IDLE_ROUNDS = 12
ABANDONED_SECONDS = 300.0


class Account(threading.local):
    """Whose work this thread is doing, and the bytes that it has moved."""

    owner = ""
    read = 0
    written = 0


@dataclass(slots=True)
class _Entry:
    value: Any
    size: int
    owner: str
    last_round: int


class BlockCache:
    """Rounds scan the same blocks in the same order, under which evicting the oldest would miss every time.

    So what has long been idle goes first, and then the newest, which keeps a fixed part of a scan in memory.
    A value that several rows of this round have asked for, such as a shared vector, goes last.
    """

    def __init__(self) -> None:
        self.account = Account()
        self.size = 0
        self._entries: OrderedDict[int, _Entry] = OrderedDict()
        self._capacities: dict[str, int] = {}
        self._latest: dict[str, tuple[int, float]] = {}
        self._round = 0
        self._asked: Counter[int] = Counter()
        self._lock = threading.RLock()
        self._loading: WeakValueDictionary[int, Any] = WeakValueDictionary()

    def begin_round(self, owner: str, number: int, live: Container[int], capacity: int) -> None:
        """Drop what `owner` no longer refers to. Each thread calls this, and the first to arrive acts."""
        self.account.owner = owner
        with self._lock:
            if number <= self._latest.get(owner, (-1, 0))[0]:
                return
            now = time.monotonic()
            self._latest[owner], self._capacities[owner] = (number, now), capacity
            self._round += 1
            self._asked.clear()
            for other, (_, seen) in list(self._latest.items()):
                if now - seen > ABANDONED_SECONDS:
                    self.forget(other)
            self._drop(
                [key for key, kept in self._entries.items() if kept.owner == owner and key not in live]
            )

    def forget(self, owner: str) -> None:
        with self._lock:
            self._latest.pop(owner, None)
            self._capacities.pop(owner, None)
            self._drop([key for key, kept in self._entries.items() if kept.owner == owner])

    def fetch(self, key: int, load: Callable[[], tuple[Any, int]]) -> Any:
        """The value under `key`. If it is not here, one thread calls `load` for it and its size."""
        with self._lock:
            self._asked[key] += 1
            loading = self._loading.setdefault(key, threading.RLock())
        with loading:
            with self._lock:
                if (entry := self._entries.get(key)) is not None:
                    entry.last_round = self._round
                    self._entries.move_to_end(key)
                    return entry.value
            value, size = load()
            self.put(key, value, size)
            return value

    def put(self, key: int, value: Any, size: int) -> None:
        with self._lock:
            capacity = self._capacities.get(self.account.owner, 0)
            if size <= capacity and key not in self._entries:
                self.shrink(capacity - size)
                self._entries[key] = _Entry(value, size, self.account.owner, self._round)
                self.size += size

    def shrink(self, size: int) -> None:
        with self._lock:
            while self._entries and self.size > size:
                self._drop([self._victim()])

    def _victim(self) -> int:
        oldest, entry = next(iter(self._entries.items()))
        if self._round - entry.last_round > IDLE_ROUNDS:
            return oldest
        return next((key for key in reversed(self._entries) if self._asked[key] < 2), oldest)

    def _drop(self, keys: list[int]) -> None:
        for key in keys:
            self.size -= self._entries.pop(key).size


cache = BlockCache()
