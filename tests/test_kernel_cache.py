"""The kernel cache, on a tiny package that holds a copy of it. Each `load` stands for a new process."""

import errno
import importlib
import os
import shutil
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

from mesograph.distributed_algos import kernel_cache

KERNELS = """
from tiny.algos.kernel_cache import CachedKernel
from tiny.helper import unit

def total(values):
    result = values[0] * 0
    for value in values:
        result += value * unit()
    return result

total = CachedKernel(total, targetoptions={"nopython": True})
"""
WHOLE, HALVES = np.array([1, 2, 3]), np.array([0.5, 1.0])


class Tiny:
    def __init__(self, folder):
        self.package, self.cache = folder / "tiny", folder / "cache"
        (self.package / "algos").mkdir(parents=True)
        shutil.copy(kernel_cache.__file__, self.package / "algos")
        (self.package / "kernels.py").write_text(KERNELS)
        self.set_unit(1)

    def set_unit(self, unit):
        (self.package / "helper.py").write_text(f"import numba\nunit = numba.njit(lambda: {unit})")

    def unload(self):
        for name in [name for name in sys.modules if name.partition(".")[0] == "tiny"]:
            del sys.modules[name]

    def load(self):
        self.unload()
        return importlib.import_module("tiny.kernels").total

    def run(self, values=WHOLE):
        """The answer, and whether it came from the cache."""
        total = self.load()
        return total(values), bool(total.stats.cache_hits)


@pytest.fixture
def tiny(tmp_path, monkeypatch):
    tiny = Tiny(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    numba.config.reload_config()
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tiny.cache))
    yield tiny
    tiny.unload()


def test_a_change_to_another_file_is_noticed_and_old_keys_go(tiny):
    assert [tiny.run(), tiny.run()] == [(6, False), (6, True)]
    for unit in range(2, 6):
        tiny.set_unit(unit)
        assert tiny.run() == (6 * unit, False)
    assert len(os.listdir(tiny.cache / "mesograph-kernels")) == kernel_cache.KEPT_KEYS
    assert tiny.run() == (30, True)


def test_a_process_that_outlives_an_edit_saves_nothing(tiny):
    importlib.import_module("tiny.algos.kernel_cache")
    tiny.set_unit(2)
    assert importlib.import_module("tiny.kernels").total(WHOLE) == 12
    tiny.set_unit(1)
    assert tiny.run() == (6, False)


def test_two_types_share_no_file_whichever_is_saved_last(tiny, tmp_path):
    tiny.run(WHOLE)
    first = tiny.cache.rename(tmp_path / "first")
    tiny.run(HALVES)  # it too finds an empty cache
    files = [{path.relative_to(root) for path in root.rglob("*.nb?")} for root in (first, tiny.cache)]
    assert not files[0] & files[1]
    shutil.copytree(first, tiny.cache, dirs_exist_ok=True)
    assert [tiny.run(WHOLE), tiny.run(HALVES)] == [(6, True), (1.5, True)]


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_damaged_entry_is_replaced_or_else_passed_over(tiny, pattern, monkeypatch):
    tiny.run()
    next(tiny.cache.rglob(pattern)).write_bytes(b"")
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "rmtree", lambda *_, **__: None)
        assert tiny.run() == (6, False)
    assert [tiny.run(), tiny.run()] == [(6, False), (6, True)]


def test_a_full_disk_is_a_miss(tiny, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", fail)
        assert tiny.run() == (6, False)
    assert not list(tiny.cache.rglob("*.nb?"))


def test_a_read_only_cache_is_read_and_new_kernels_go_to_the_users(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tiny.cache))
    tiny.run()
    assert not tiny.cache.exists()
    # Root may write anywhere.
    monkeypatch.setattr(os, "access", lambda path, _: not Path(path).is_relative_to(tiny.package))
    assert [tiny.run(), tiny.run(HALVES), tiny.run(HALVES)] == [(6, True), (1.5, False), (1.5, True)]
    assert len(list(tiny.cache.rglob("*.nbc"))) == 1
    monkeypatch.setattr(os, "access", lambda *_: False)
    assert [tiny.run(), tiny.run(WHOLE.astype(np.int32))] == [(6, True), (6, False)]
    assert len(list(tmp_path.rglob("*.nbc"))) == 2


def test_a_mistake_in_a_kernel_is_still_raised(tiny):
    with pytest.raises(numba.TypingError):
        tiny.run(1.0)


def test_other_libraries_caches_stay_where_they_were(tiny):
    def theirs():
        return 1

    before = numba.njit(cache=True)(theirs).stats.cache_path
    tiny.run()
    assert numba.njit(cache=True)(theirs).stats.cache_path == before
    assert "mesograph-kernels" not in before
