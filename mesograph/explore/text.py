"""Values as text: on a page, in an address, and in a CSV file."""

from datetime import date, datetime, time
from io import BytesIO
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy import pyarrow.csv as csv

from mesograph.distributed_algos.arrow import one_chunk
from mesograph.distributed_algos.graph.ids import is_hashed, is_text, spelt_out, text_buffers

# What a spreadsheet takes for a formula, and the apostrophe itself, so that the mark can be taken off again.
FORMULA = r"^([\s\p{Z}\p{C}]*[=+\-@＝＋－＠]|['\t\r\n])"


def id_text(node: Any) -> str:
    return node.hex() if isinstance(node, bytes) else str(node)


def ids_text(ids: pa.Array) -> pa.Array:
    ids = one_chunk(spelt_out(ids))
    if is_text(ids.type) or not is_hashed(ids.type):
        return ids.cast(pa.string())
    # Arrow cannot spell bytes in hexadecimal, so all are spelt at once and cut at twice their offsets.
    offsets, content = text_buffers(ids)
    buffers = pa.py_buffer(2 * offsets), pa.py_buffer(content.tobytes().hex().encode())
    return pa.LargeStringArray.from_buffers(len(ids), *buffers).cast(pa.string())


def parse_id(text: str, kind: pa.DataType) -> pa.Array:
    """The id that is spelt so, as an array of one value; or of none, if no id of this type is."""
    try:
        is_binary = is_hashed(kind) and not is_text(kind)
        content = bytes.fromhex(text.replace("-", "")) if is_binary else text.encode()
        # `pa.array` would import pandas, which takes longer than a search.
        buffers = [None, pa.py_buffer(np.array([0, len(content)], np.int32)), pa.py_buffer(content)]
        return pa.Array.from_buffers(pa.binary() if is_binary else pa.string(), 1, buffers).cast(kind)
    except pa.ArrowException, ValueError:
        return pa.nulls(0, kind)


def node_name(row: dict[str, Any]) -> str:
    return row.get("label") or id_text(row["node"])


def shown(value: Any) -> str:
    """A figure for a reader: counts in full, and other numbers to three significant figures."""
    match value:
        case None:
            return "–"
        case int():
            return f"{value:,}"
        case float():
            return f"{value:,.0f}" if 99.5 <= abs(value) < 1e15 else f"{value:.3g}"
        case datetime() if value.time() == time():
            return str(value.date())
        case date() | str():
            return str(value)
    return id_text(value)


def csv_rows(table: pa.Table, header: bool) -> bytes:
    """With the header comes a byte-order mark, without which Excel does not take the file for UTF-8."""
    buffer = BytesIO()
    buffer.write(b"\xef\xbb\xbf" * header)
    cells = pa.Table.from_arrays([_cells(column) for column in table.columns], table.column_names)
    csv.write_csv(cells, buffer, csv.WriteOptions(include_header=header))
    return buffer.getvalue()


def _cells(column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    if is_text(column.type):
        return pc.replace_substring_regex(column, FORMULA, r"'\1", max_replacements=1)
    return ids_text(one_chunk(column)) if is_hashed(column.type) else column
