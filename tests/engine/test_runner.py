"""Rounds on threads."""

import threading
import time

import pytest

from mesograph.engine.runner import Runner


def test_a_round_fails_only_once_its_other_lanes_have_stopped():
    both_began, finished = threading.Barrier(2, timeout=30), []

    def task(index):
        if index < 2:
            both_began.wait()
        if index == 0:
            raise OSError("full")
        time.sleep(0.1)
        finished.append(index)

    with pytest.raises(OSError, match="full"):
        Runner(threads=2).map(task, range(50))
    assert 1 in finished
    assert 49 not in finished
