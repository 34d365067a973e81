"""Reading delimited text. A part is a range of bytes, or a whole file that must be read from its start."""

import codecs
import io
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
from fsspec.utils import read_block

from mesograph.distributed_algos.arrow import as_arrow, as_table, one_chunk
from mesograph.errors import InputError
from mesograph.io.readers.checks import MISSING, spelt, without
from mesograph.io.readers.columns import Columns, has_two_id_spaces, labels_of, unused
from mesograph.io.readers.files import File, decoding
from mesograph.io.readers.source import ID_ROLES, CutInsideRow, Part, Request, Source, joined
from mesograph.io.readers.text.layout import DELIMITERS, Layout, find_layout, may_be_row
from mesograph.io.readers.text.tidy import tidy_rows
from mesograph.options import InputOptions

SAMPLE_BYTES = 1 << 15
LONGEST_SAMPLE_BYTES = 1 << 22
CHUNK_BYTES = 1 << 22
PART_BYTES = 1 << 24
LONGEST_ROW_BYTES = 1 << 24
USUAL_COMPRESSION = 4


def open_text(kind: str, request: Request) -> Source:
    waiting = iter(request.files)
    survey = partial(_survey, request.columns, request.options)
    first, source = next(filter(None, (survey(None, file) for file in waiting)), (None, None))
    others = filter(None, request.runner.map(partial(survey, first), list(waiting)))
    return joined([source, *(other for _, other in others)], request.name, kind)


def _survey(
    columns: Columns, options: InputOptions, first: Layout | None, file: File
) -> tuple[Layout, Source] | None:
    file = file.examined()
    sample, whole = _sample(file, options.encoding)
    layout = find_layout(sample, file.name, columns, options, first)
    if layout is None and not whole:
        raise InputError(
            f"{file.name} has no row in its first {LONGEST_SAMPLE_BYTES >> 20} MB. Is it an edge list?"
        )
    if layout is None:
        return None
    size = (
        len(sample) if whole else max(file.size * (USUAL_COMPRESSION if file.compression else 1), len(sample))
    )
    labels = labels_of(layout.names, layout.picks)

    def part(start: int, end: int | None) -> Part:
        read = partial(_read, file, options, layout, start, end)
        return Part(read, file.name, labels, int(((end or size) - start) / layout.row_bytes))

    starts = [0]
    if file.is_seekable and _is_utf8(options.encoding) and layout.splittable:
        starts += range(layout.start + PART_BYTES, size, PART_BYTES)
    traits = [
        DELIMITERS.get(layout.delimiter, f"`{layout.delimiter}`"),
        *["no header"] * (not layout.has_header),
    ]
    return layout, Source(
        file.name,
        f"text with {', '.join(traits + ['decimal commas'] * layout.decimal_comma)}",
        list(map(part, starts, [*starts[1:], size if starts[1:] else None], strict=True)),
        labels,
        {
            (role, pa.null() if role in layout.integers else pa.string())
            for role in labels
            if role in ID_ROLES
        },
        unused(layout.names, layout.picks),
        layout.directed,
        layout.bipartite or has_two_id_spaces(labels),
        layout.unless_mirrored,
        unsplit=[part(0, None)],
    )


def _is_utf8(encoding: str) -> bool:
    return codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")


def _as_utf8(stream: Any, encoding: str) -> Any:
    return stream if _is_utf8(encoding) else codecs.EncodedFile(stream, "utf-8", encoding)


def _sample(file: File, encoding: str) -> tuple[bytes, bool]:
    """The first lines, with some that are no comments, and whether that is all."""
    sample = b""
    with file.open() as raw, decoding(file.name, encoding):
        stream = _as_utf8(raw, encoding)
        while more := stream.read(SAMPLE_BYTES):
            sample += more
            rows = [line for line in more.splitlines()[1:-1] if line.lstrip(b" \t,;")[:1] not in b"#%"]
            if len(more) >= SAMPLE_BYTES and (len(rows) > 1 or len(sample) >= LONGEST_SAMPLE_BYTES):
                sample = sample[: max(sample.rfind(b"\n"), sample.rfind(b"\r")) + 1]
                break
        sample.decode()
        if b"\0" in sample:
            raise UnicodeDecodeError(encoding, sample, sample.index(b"\0"), 0, "binary")
    return sample, not more


def _chunks(file: File, encoding: str, skipped: int, start: int, end: int | None) -> Iterator[bytes]:
    """The lines of a range of bytes, or with no `end` of the whole file, cut anywhere."""
    with file.open() as raw, decoding(file.name, encoding):
        stream = (
            _as_utf8(raw, encoding) if end is None else io.BytesIO(read_block(raw, start, end - start, b"\n"))
        )
        while chunk := stream.read(CHUNK_BYTES):
            yield chunk[skipped:]
            skipped = max(skipped - len(chunk), 0)


def _read(
    file: File, options: InputOptions, layout: Layout, start: int, end: int | None
) -> Iterator[pa.Table]:
    name, failure = file.name, InputError if end is None else CutInsideRow
    header = tidy_rows(layout.repeated_header.encode() + b"\n", layout.delimiter, 0, True).rows
    left = b""
    for chunk in chain(_chunks(file, options.encoding, 0 if start else layout.start, start, end), [b"\n"]):
        raw = left + chunk
        tidied = tidy_rows(raw, layout.delimiter, layout.width, layout.marked_ids)
        left = raw[tidied.consumed :]
        if len(left) > LONGEST_ROW_BYTES:
            break
        for line in (_line_at(raw, at, 1000) for at in tidied.doubtful):
            if may_be_row(line, layout):
                raise failure(
                    f"{name}: the line {line[:80]!r} may be a comment or an edge. Start a comment with `##`, "
                    "put quotes around an id that starts with `#` or `%`, and drop a row with a missing id."
                )
        rows = tidied.rows
        if not rows.isascii():
            rows = rows.replace(b"\n" + codecs.BOM_UTF8, b"\n")  # of files that were joined end to end
            with decoding(name, options.encoding):
                rows.decode()
        while header and (rows.startswith(header) or b"\n" + header in rows):
            rows = rows.removeprefix(header).replace(b"\n" + header, b"\n")
        if rows:
            yield _interpreted(_parse(rows, layout, name, tidied.spanning, failure), layout, options, name)
    if left:
        raise failure(
            f"{name}: the line {_line_at(left, 0, 80)!r} has no end, or a quote that is not closed."
        )


def _line_at(raw: bytes, start: int, longest: int) -> str:
    return raw[start : start + longest].splitlines()[0].decode(errors="replace")


def _parse(rows: bytes, layout: Layout, name: str, spanning: bool, failure: type[InputError]) -> pa.Table:
    """Every column is read as text, so that ids stay as typed."""
    ragged = []

    def note(row: Any) -> str:
        ragged.append(row)
        return "error"

    picks = layout.picks | ({} if layout.edge_type is None else {"mutual": layout.edge_type})
    fields = [str(at) for at in range(layout.width)]
    wanted = [fields[at] for at in picks.values()]
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(rows),
            arrow_csv.ReadOptions(use_threads=False, block_size=len(rows) + 1, column_names=fields),
            arrow_csv.ParseOptions(
                delimiter=layout.delimiter, newlines_in_values=spanning, invalid_row_handler=note
            ),
            arrow_csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(wanted, pa.large_string()),
                include_columns=wanted,
                null_values=layout.nulls,
                strings_can_be_null=bool(layout.nulls),
                quoted_strings_can_be_null=False,
            ),
        ).rename_columns(list(picks))
    except pa.ArrowInvalid as error:
        if not ragged:
            raise failure(f"{name} cannot be read as delimited text: {error}") from None
        raise failure(
            f"{name}: the row {ragged[0].text[:80]!r} has {ragged[0].actual_columns} fields between "
            f"{DELIMITERS.get(layout.delimiter, 'separators')}, where {layout.width} are expected.\nMend or "
            "delete it; start a title with `# `; put quotes around a field that holds the separator; or give "
            "--delimiter. Lists of neighbours are known by their suffix: .metis, .sif, .lgl or .adjlist."
        ) from None
    for role in layout.picks.keys() & ID_ROLES if spanning else ():
        broken = pc.filter(table[role], pc.match_substring_regex(table[role], r"[\r\n]"))
        if len(broken):
            raise failure(f"{name}: the id {broken[0].as_py()[:80]!r} spans lines. Remove the stray quote.")
    return table


def _interpreted(table: pa.Table, layout: Layout, options: InputOptions, name: str) -> pa.Table:
    columns = dict(zip(table.column_names, table.columns, strict=True))
    if layout.decimal_comma:
        # A point then marks thousands, or nothing. What it is changed to is refused as no number.
        columns["weight"] = pc.replace_substring(pc.replace_substring(columns["weight"], ".", "·"), ",", ".")
    if (options.bipartite or layout.bipartite) and len(layout.integers) == 1:  # beside a column of text
        for role in layout.integers:
            columns[role] = without(one_chunk(columns[role]), MISSING)
    if "mutual" in columns:
        mutual = spelt(columns.pop("mutual"), "(?i:undirected|mutual)")
        if layout.directed:
            columns["mutual"] = as_arrow(mutual)
        elif not mutual.all():
            raise InputError(
                f"{name} starts with undirected rows, and then has others. Move a directed row to the top, "
                "or give --undirected."
            )
    return as_table(columns)
