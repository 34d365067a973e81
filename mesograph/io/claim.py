"""One run at a time in a folder, on any storage, with no lock left behind by a killed run.

A run writes a claim of its own and then looks for others, so of two runs at least one sees the other.
"""

import json
import os
import random
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil

from mesograph.errors import InputError, RunError
from mesograph.io import storage
from mesograph.io.outages import retried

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
        with storage.reaching(self.folder, "write to"):
            held = storage.exists(self._url)
        if not held:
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
        _write_in_place(self._url, json.dumps({**owner, "pid_scope": _pid_scope(), "renewed": time.time()}))

    def _renew(self) -> None:
        while not self._released.wait(RENEW_SECONDS):
            with suppress(Exception):  # the run itself reports storage that stays down
                self.confirm()
                self._write()

    def _rival(self) -> str | None:
        """The owner of another claim that still holds. Those that have lapsed are removed."""
        for name in storage.names_in(self.folder):
            url = f"{self.folder}/{name}"
            if name.startswith(PREFIX) and url != self._url:
                with suppress(FileNotFoundError):
                    if owner := _living_owner(url):
                        return owner
                    storage.remove(url)
        return None


@retried
def _write_in_place(url: str, text: str) -> None:
    """Some storage cannot rename over a file, and a claim must never be absent."""
    with storage.create(url) as file:
        file.write(text.encode())


def _pid_scope() -> str:
    """Equal for processes that see each other under the same pids. Containers can share a host's name."""
    if sys.platform != "linux":
        return f"{socket.gethostname()} {psutil.boot_time():.0f}"
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        # /proc may hide other users' processes.
        return f"{socket.gethostname()} {boot} {os.readlink('/proc/self/ns/pid')} {os.getuid()}"
    except OSError:
        return storage.unique_name()


def _living_owner(url: str) -> str | None:
    text = storage.read_text(url)
    try:
        owner = json.loads(text)
    except ValueError:  # it is being written, or its run was killed at that moment
        return "whose claim is being written" if _is_renewed(url, text, LAPSE_SECONDS) else None
    if owner.get("pid_scope") == _pid_scope():
        lives = _is_running(owner["pid"], owner["began"])
    else:
        long_dead = time.time() - owner["renewed"] > 20 * LAPSE_SECONDS
        lives = _is_renewed(url, text, 2 * RENEW_SECONDS if long_dead else LAPSE_SECONDS)
    return f"process {owner['pid']} on {owner['host']}" if lives else None


def _is_running(pid: int, began: float) -> bool:
    try:
        process = psutil.Process(pid)
        return bool(abs(process.create_time() - began) < 2 and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False


def _is_renewed(url: str, text: str, seconds: float) -> bool:
    """Watching for a renewal needs no shared clock."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        time.sleep(RENEW_SECONDS / 3)
        if storage.read_text(url) != text:
            return True
    return False
