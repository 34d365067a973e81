"""Held values in files, and the cache in front of them."""

import gc
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from mesograph.distributed_algos.graph.blocks import Rows
from mesograph.engine.nested import unflatten
from mesograph.engine.runner import InMemory
from mesograph.errors import RunError
from mesograph.io.block_cache import BlockCache
from mesograph.io.work_dir import WorkDir


@pytest.fixture
def work(tmp_path):
    with WorkDir(str(tmp_path), None, outlived=False) as opened:
        yield opened


def store(work, value):
    with work.writing() as writer:
        return writer.put(value)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.int32, np.uint64, np.float32, np.float64])
def test_arrays_come_back_as_kernels_expect_them(work, dtype):
    grid = np.arange(35).reshape(5, 7).astype(dtype)
    arrays = [grid, grid.T, grid[::2, 1], grid[:0], grid[:, :0], grid[0, 0, ...]]
    for before, after in zip(arrays, store(work, arrays).get(), strict=True):
        np.testing.assert_array_equal(after, before, strict=True)
        assert after.flags.writeable
        assert after.flags.aligned
        assert np.isfortran(after) == np.isfortran(before)


def test_nested_values_keep_their_types(work):
    table = pa.table({"node": ["Zoë", None, "x"], "top": [[1], [], [2**53 + 1]]}).slice(1)
    rows = Rows(3, np.arange(2), np.zeros(1, np.int32), np.empty(0), np.empty(0))
    plain = [None, True, 2**70, -np.inf, "leaf", slice(1, 5), ("leaf", 0), {1: [], "a": np.float32(0.1)}]
    again, (table_again, held) = store(work, (plain, [table, InMemory(rows)])).get()
    assert repr(again) == repr(plain)
    assert table_again.equals(table)
    assert isinstance(held.get(), Rows)
    assert held.get().nodes == rows.nodes


@pytest.mark.parametrize("value", [np.array([object()]), {1, 2}])
def test_what_would_need_a_pickle_is_refused(work, value):
    with pytest.raises(TypeError, match="cannot be held"):
        store(work, value)


def test_a_stored_name_can_only_be_a_named_tuple():
    with pytest.raises(ValueError, match="not a named tuple"):
        unflatten(["builtins:print", "called"], [])


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: b"?" + data[1:]])
def test_damage_is_noticed(work, damage):
    held = store(work, np.arange(100))
    path = Path(held.file.url)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(RunError, match="damaged"):
        held.get()


def test_a_file_lasts_as_long_as_something_refers_to_it(work):
    inner = store(work, np.arange(3))
    outer, path = store(work, [inner]), Path(inner.file.url)
    del inner
    work.sweep()
    assert outer.get()[0].get().tolist() == [0, 1, 2]
    del outer
    work.sweep()
    assert not path.exists()


def test_files_outlive_their_run_and_only_they_are_deleted(tmp_path):
    (tmp_path / "mine.txt").write_text("kept")
    with WorkDir(str(tmp_path), "job", outlived=True) as first:
        held = store(first, np.arange(3))
    with WorkDir(str(tmp_path), "job", outlived=False):
        pass
    assert held.get().tolist() == [0, 1, 2]
    del held
    gc.collect()
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]


def scan(cache, number, keys, capacity=100):
    """The keys that one round had to load. Each value takes 10."""
    loaded = []
    cache.begin_round("job", number, range(1000), capacity)
    for key in keys:
        cache.fetch(key, lambda key=key: (loaded.append(key), 10))
        assert cache.size <= capacity
    return loaded


def test_a_scan_larger_than_the_cache_keeps_hitting():
    cache = BlockCache()
    misses = [len(scan(cache, number, range(15))) for number in range(40)]
    assert max(misses[1:]) <= 7  # evicting the oldest would miss all 15


def test_a_vector_that_every_block_needs_is_not_loaded_for_each():
    cache = BlockCache()
    for number in range(20):
        vector = 100 + number
        assert scan(cache, number, [key for block in range(15) for key in (vector, block)]).count(vector) <= 2


def test_the_cache_turns_over_when_the_job_moves_on():
    cache = BlockCache()
    scan(cache, 0, range(10))
    assert [scan(cache, number, range(20, 28)) for number in range(1, 30)][-1] == []


def test_a_round_drops_only_its_own_jobs_dead_values():
    cache = BlockCache()
    scan(cache, 0, [1, 2, 3])
    cache.begin_round("another job", 0, [], 100)
    assert cache.size == 30
    cache.begin_round("job", 1, [2], 100)
    assert cache.size == 10
