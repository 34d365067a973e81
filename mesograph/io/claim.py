"""One run at a time in a folder, on any storage, with no lock left behind by a killed run.

A run writes a claim of its own and then looks for others, so of two runs at least one sees the other.
"""

import json
import os
import random
import socket
import threading
import time
from contextlib import suppress
from typing import Any, Self

import psutil

from mesograph.errors import InputError, RunError
from mesograph.io import storage

PREFIX = ".mesograph-claim-"
RENEW_SECONDS = 3.0
LAPSE_SECONDS = 30.0
ATTEMPTS = 4


class Claim:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._url = f"{folder}/{PREFIX}{storage.unique_name()}.json"
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._renew, daemon=True)

    def __enter__(self) -> Self:
        with storage.reaching(self.folder, "write to"):
            self._made = storage.first_missing(self.folder)
            for attempt in range(ATTEMPTS):
                # Two runs that start together both step back, and chance parts them.
                time.sleep(random.SystemRandom().uniform(0, 0.1 * attempt))
                rival = self._rival() or self._stake()
                if not rival:
                    self._renewer.start()
                    return self
        raise InputError(
            f"Another run ({rival}) is writing to {storage.redact(self.folder)}. "
            "Wait for it to end, or choose another folder."
        )

    def __exit__(self, *_: object) -> None:
        self._released.set()
        self._renewer.join()
        with suppress(Exception):  # a claim that stays behind lapses
            storage.remove(self._url)
            storage.remove_empty(self.folder, self._made)

    def confirm(self) -> None:
        """Call before a step that must not be shared: a run that stalled may have lost its claim."""
        if not storage.exists(self._url):
            raise RunError(
                f"{storage.redact(self.folder)} was removed or taken over by another run while this one "
                "stalled. Nothing was published; run the command again."
            )

    def _stake(self) -> str | None:
        try:
            self._write()
            rival = self._rival()
        except BaseException:
            with suppress(Exception):
                storage.remove(self._url)
                storage.remove_empty(self.folder, self._made)
            raise
        if rival is not None:
            storage.remove(self._url)
        return rival

    def _write(self) -> None:
        owner = {"host": socket.gethostname(), "pid": os.getpid(), "began": psutil.Process().create_time()}
        storage.write_text(self._url, json.dumps({**owner, "renewed": time.time()}))

    def _renew(self) -> None:
        while not self._released.wait(RENEW_SECONDS):
            with suppress(Exception):  # the run itself reports storage that stays down
                self.confirm()
                self._write()

    def _rival(self) -> str | None:
        """The owner of another claim that still holds. Those that have lapsed are removed."""
        names = [name for name in storage.names_in(self.folder) if name.startswith(PREFIX)]
        for name in names:
            url = f"{self.folder}/{name}"
            if url != self._url and name.endswith(".json"):
                if owner := _living_owner(url):
                    return owner
                for leftover in names:
                    if name in (leftover, storage.draft_of(leftover)):
                        storage.remove(f"{self.folder}/{leftover}")
        return None


def _living_owner(url: str) -> str | None:
    try:
        owner: dict[str, Any] = json.loads(storage.read_text(url))
        name = f"process {owner['pid']} on {owner['host']}"
        if owner["host"] == socket.gethostname():
            process = psutil.Process(owner["pid"])
            same = abs(process.create_time() - owner["began"]) < 2
            return name if same and process.status() != psutil.STATUS_ZOMBIE else None
        # On another machine, only a renewal shows that it lives. Watching for one needs no shared clock.
        long_dead = time.time() - owner["renewed"] > 20 * LAPSE_SECONDS
        deadline = time.monotonic() + (2 * RENEW_SECONDS if long_dead else LAPSE_SECONDS)
        while time.monotonic() < deadline:
            time.sleep(RENEW_SECONDS / 3)
            if json.loads(storage.read_text(url)) != owner:
                return name
    except FileNotFoundError, ValueError, psutil.NoSuchProcess:
        pass
    return None
