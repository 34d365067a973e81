"""Held values in files."""

import gc
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from mesograph.distributed_algos.graph.blocks import Rows
from mesograph.engine.nested import unflatten
from mesograph.engine.records import Record, Stored, write_records
from mesograph.engine.runner import InMemory
from mesograph.errors import RunError
from mesograph.io.work_dir import WorkDir


@pytest.fixture
def work(tmp_path):
    with WorkDir(str(tmp_path), None, outlived=False) as opened:
        yield opened


def store(work, value):
    file = work.file()
    return Stored(Record(file, write_records(file, [InMemory(0), InMemory(value)])[1]))


def path_of(held):
    return Path(held.record.file.folder, held.record.file.name)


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
    again, (table_again, held) = store(work, (plain, [table, rows])).get()
    assert repr(again) == repr(plain)
    assert table_again.equals(table)
    assert isinstance(held, Rows)
    assert held.nodes == rows.nodes


@pytest.mark.parametrize("value", [np.array([object()]), {1, 2}])
def test_what_would_need_a_pickle_is_refused(work, value):
    with pytest.raises(TypeError, match="cannot be held"):
        store(work, value)


def test_a_stored_name_can_only_be_a_named_tuple():
    with pytest.raises(ValueError, match="not a named tuple"):
        unflatten(["builtins:print", "called"], [])


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data[:200] + b"?" + data[201:]])
def test_damage_is_noticed(work, damage):
    held = store(work, np.arange(100))
    path = path_of(held)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(RunError, match="damaged"):
        held.get()


def test_a_file_lasts_as_long_as_something_refers_to_it(work):
    held = store(work, np.arange(3))
    path = path_of(held)
    work.sweep()
    assert held.get().tolist() == [0, 1, 2]
    del held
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
