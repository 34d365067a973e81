"""The types of node ids, and lossless conversion between them."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mesograph.distributed_algos.arrays import Counts
from mesograph.distributed_algos.arrow import as_numpy, one_chunk

Bytes = NDArray[np.uint8]

UUID = r"^[[:xdigit:]]{8}(-?[[:xdigit:]]{4}){3}-?[[:xdigit:]]{12}$"


class Unfit(Exception):
    """An id does not fit the type that is being tried."""


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_hashed(kind: pa.DataType) -> bool:
    return is_text(kind) or "binary" in str(kind) or kind == pa.uuid()


def value_type(kind: pa.DataType) -> pa.DataType:
    """The type behind a dictionary or an extension. UUIDs stay UUIDs."""
    if pa.types.is_dictionary(kind):
        return kind.value_type
    return kind if kind == pa.uuid() else getattr(kind, "storage_type", kind)


def is_id_type(kind: pa.DataType) -> bool:
    numeric = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    return bool(numeric or is_hashed(kind) or pa.types.is_null(kind))


def types_to_try(declared: Sequence[pa.DataType]) -> list[pa.DataType]:
    """The types that might hold every id, best first. Text holds any."""
    kinds = set(declared) - {pa.null()}
    if pa.uuid() in kinds:
        return [pa.uuid(), pa.large_string()]
    if hashed := [kind for kind in kinds if is_hashed(kind)]:
        if not all(map(is_text, hashed)):
            return [hashed[0] if len(kinds) == 1 and hashed[0] != pa.binary_view() else pa.large_binary()]
        return [pa.large_string() if pa.large_string() in kinds else pa.string()]
    best = list(kinds) if len(kinds) == 1 else []
    if len(kinds) > 1 and all(map(pa.types.is_integer, kinds)):
        widest = np.result_type(*(as_numpy(pa.nulls(0, kind)) for kind in kinds))
        best = [pa.from_numpy_dtype(widest)] if widest.kind in "iu" else []
    return list(dict.fromkeys([*best, pa.int64(), pa.uint64(), pa.string()]))


def as_ids(column: pa.Array | pa.ChunkedArray, kind: pa.DataType) -> pa.Array:
    """A column with no nulls as ids of this type. Text is an integer only where it is spelt plainly."""
    column = one_chunk(column)
    if column.type == kind or not len(column):
        return column if len(column) else pa.nulls(0, kind)
    column = column.cast(value_type(column.type))
    try:
        if kind == pa.uuid():
            return _as_uuids(column)
        if column.type == pa.uuid() and is_text(kind):
            return one_chunk(spelt_out(column)).cast(kind)
        if is_text(column.type) and not is_hashed(kind):
            if not _has_no_leading_zero(column):
                raise Unfit
            whole = pa.uint64() if kind == pa.uint64() else pa.int64()
            column = column.slice(0, 64).cast(whole) and column.cast(whole)  # failing on every row is slow
        elif is_hashed(kind) and not is_hashed(column.type):
            column = (column.cast(pa.int64()) if pa.types.is_floating(column.type) else column).cast(
                pa.string()
            )
        return from_integers(column, kind) if pa.types.is_decimal(kind) else column.cast(kind)
    except pa.ArrowInvalid:
        raise Unfit from None


def _as_uuids(column: pa.Array) -> pa.Array:
    if is_text(column.type):
        if not pc.all(pc.match_substring_regex(column, UUID)).as_py():
            raise Unfit
        packed = bytes.fromhex(text_buffers(column)[1].tobytes().decode().replace("-", ""))
        column = pa.Array.from_buffers(pa.binary(16), len(column), [None, pa.py_buffer(packed)])
    if not is_hashed(column.type):
        raise Unfit
    return column.cast(pa.binary(16)).cast(pa.uuid())


def comparable(ids: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Ids in a type that Arrow can hash and sort, which UUIDs are not."""
    return ids.cast(pa.binary(16)) if ids.type == pa.uuid() else ids


def first_ids(lists: pa.Array, count: int) -> pa.Array:
    """The first few of each list. UUIDs come as text, since Arrow cannot slice lists of them."""
    if lists.type.value_type == pa.uuid():
        lists = type(lists).from_arrays(lists.offsets, spelt_out(lists.values).combine_chunks())
    return pc.list_slice(lists, 0, count)


def spelt_out(ids: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Ids in a type that Arrow can cast to text: it would take a UUID's bytes for its spelling."""
    if ids.type != pa.uuid():
        return ids
    return pa.chunked_array([[value and str(value) for value in ids.to_pylist()]], pa.large_string())


def from_integers(column: pa.Array, kind: pa.DataType) -> pa.Array:
    if pa.types.is_decimal(kind) and pa.types.is_integer(column.type):
        column = column.cast(
            pa.decimal128(38, 0)
        )  # Arrow casts integers only to decimals that could hold any
    return column.cast(kind, safe=not pa.types.is_floating(kind))


def text_buffers(column: pa.Array) -> tuple[Counts, Bytes]:
    """Where each value starts and ends, and the bytes."""
    column = column.cast(pa.large_binary())
    _, offsets, content = column.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(column) + 1, column.offset * 8)
    return bounds - bounds[0], np.frombuffer(content or b"", np.uint8)[bounds[0] : bounds[-1]]


def _has_no_leading_zero(column: pa.Array) -> bool:
    """Arrow would parse `007`, `-0` and `0x1F` too."""
    offsets, content = text_buffers(column)
    if not len(content):
        return False
    first = content.take(offsets[:-1], mode="clip")
    zeros, signs = np.flatnonzero(first == ord("0")), np.flatnonzero(first == ord("-"))
    after_sign = content.take(offsets[signs] + 1, mode="clip")
    return bool((offsets[zeros + 1] - offsets[zeros] == 1).all() and (after_sign != ord("0")).all())
