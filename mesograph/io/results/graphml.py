"""Tables of nodes and edges as GraphML. Arrow spells out a batch at a time, with no object for each row."""

from collections.abc import Iterator
from xml.sax.saxutils import quoteattr

import pyarrow as pa
import pyarrow.compute as pc

from mesograph.distributed_algos.graph.ids import spelt_out

BATCH_ROWS = 1 << 16
TEXT = pa.large_string()
# XML has no way to write most control characters, so they are spelt as in Python.
ESCAPES = {
    **{character: f"&#{ord(character)};" for character in '&<>"\t\n\r'},
    **{chr(code): ascii(chr(code))[1:-1] for code in (*range(9), 11, 12, *range(14, 32), 0xFFFE, 0xFFFF)},
}
NEEDS_ESCAPE = "[" + "".join(rf"\x{{{ord(character):x}}}" for character in ESCAPES) + "]"


def graphml(nodes: pa.Table, edges: pa.Table, directed: bool) -> Iterator[bytes]:
    """The first column of `nodes` and the first two of `edges` are ids. The others become attributes."""
    elements = ("node", ["id"], nodes), ("edge", ["source", "target"], edges)
    head = [
        '<?xml version="1.0" encoding="utf-8"?>',
        '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">',
    ]
    keys = [
        {
            name: quoteattr(f"edge_{name}" if tag == "edge" and name in nodes.schema.names else name)
            for name in table.column_names[len(ids) :]
        }
        for tag, ids, table in elements
    ]
    for (tag, _, table), named in zip(elements, keys, strict=True):
        head += [
            f'<key id={key} for="{tag}" attr.name={quoteattr(name)} attr.type="{_type(table[name].type)}"/>'
            for name, key in named.items()
        ]
    yield "\n".join([*head, f'<graph edgedefault="{"directed" if directed else "undirected"}">', ""]).encode()
    for (tag, ids, table), named in zip(elements, keys, strict=True):
        for first in range(0, table.num_rows, BATCH_ROWS):
            yield _elements(tag, ids, named, table.slice(first, BATCH_ROWS))
    yield b"</graph>\n</graphml>\n"


def as_text(column: pa.ChunkedArray | pa.Array) -> pa.Array:
    """Lists are joined by semicolons, and bytes that are not UTF-8 are written in hexadecimal."""
    column = spelt_out(column)
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        items = pa.LargeListArray.from_arrays(column.offsets, as_text(column.values).fill_null(""))
        return pc.binary_join(items, pa.scalar("; ", TEXT))
    try:
        return column.cast(TEXT)
    except pa.ArrowInvalid:
        return pa.array([value and value.hex() for value in column.to_pylist()], TEXT)


def joined(*pieces: str | pa.Array) -> pa.Array:
    """Row by row, and null where any piece is."""
    arguments = (pa.scalar(piece, TEXT) if isinstance(piece, str) else piece for piece in (*pieces, ""))
    return pc.binary_join_element_wise(*arguments)


def _elements(tag: str, ids: list[str], keys: dict[str, str], rows: pa.Table) -> bytes:
    pieces = [f"<{tag}"]
    for place, name in enumerate(ids):
        pieces += [f' {name}="', _value(rows[place]), '"']
    data = [joined(f"<data key={key}>", _value(rows[name]), "</data>") for name, key in keys.items()]
    lines = joined(*pieces, ">", *(column.fill_null("") for column in data), f"</{tag}>\n")
    whole = pc.binary_join(pa.LargeListArray.from_arrays([0, len(lines)], lines), pa.scalar("", TEXT))
    return bytes(whole[0].as_buffer())


def _value(column: pa.ChunkedArray) -> pa.Array:
    if pa.types.is_floating(column.type):  # readers disagree on how to spell the others
        column = pc.if_else(pc.is_finite(column), column, None)
    text = as_text(column)
    if _type(column.type) == "string" and pc.any(pc.match_substring_regex(text, NEEDS_ESCAPE)).as_py():
        for character, escape in ESCAPES.items():  # the ampersand first
            text = pc.replace_substring(text, character, escape)
    return text


def _type(kind: pa.DataType) -> str:
    if pa.types.is_integer(kind):
        return "long"
    return "double" if pa.types.is_floating(kind) else "boolean" if pa.types.is_boolean(kind) else "string"
