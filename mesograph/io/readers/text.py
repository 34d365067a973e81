"""Delimited text. A part is a range of bytes, or a whole file that must be read from its start."""

import codecs
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from mesograph.engine.runner import Runner
from mesograph.errors import InputError
from mesograph.io.readers.columns import Columns, labels_of, unused
from mesograph.io.readers.files import File
from mesograph.io.readers.layout import DELIMITERS, Layout, find_layout
from mesograph.io.readers.source import ID_ROLES, Part, Source
from mesograph.io.readers.tidy import tidy_rows

SAMPLE_BYTES = 1 << 15
LONGEST_SAMPLE_BYTES = 1 << 22
CHUNK_BYTES = 1 << 22
PART_BYTES = 1 << 24
LONGEST_ROW_BYTES = 1 << 24
USUAL_COMPRESSION = 4


class TextFile(NamedTuple):
    file: File
    compression: str | None
    encoding: str

    @property
    def is_utf8(self) -> bool:
        return self.encoding in ("utf-8", "utf-8-sig")

    @contextmanager
    def open(self) -> Iterator[Any]:
        """A stream of UTF-8."""
        with self.file.open(self.compression) as stream, self.decoding():
            yield stream if self.is_utf8 else codecs.EncodedFile(stream, "utf-8", self.encoding)

    @contextmanager
    def decoding(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError as error:
            at = getattr(error, "start", 0)
            near = getattr(error, "object", b"")[max(at - 15, 0) : at + 15]
            raise InputError(
                f"{self.file.name} is not {self.encoding.upper()} text (near {near!r}). Name its encoding "
                "with --encoding, such as cp1252 for Excel on Windows or utf-16, or save it as UTF-8."
            ) from None


def text_file(file: File, encoding: str) -> TextFile:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)
    except LookupError:
        raise InputError(
            f"--encoding {encoding} is not known. Try utf-8, cp1252, latin-1 or utf-16."
        ) from None
    return TextFile(file, file.compression(), codecs.lookup(encoding).name)


def open_text(
    files: Sequence[File], name: str, columns: Columns, encoding: str, header: bool | None, runner: Runner
) -> Source:
    waiting = iter(files)
    survey = partial(_survey, columns, encoding, header)
    found = next(filter(None, (survey(None, file) for file in waiting)), None)
    if found is None:
        return Source(name, "text", [], {}, [])
    first, parts = found
    for layout, more in filter(None, runner.map(partial(survey, first), list(waiting))):
        if set(layout.picks) != set(first.picks):
            raise InputError(
                f"{parts[0].file} and {more[0].file} have different columns. "
                "Give every part the same columns, or pick the parts with a glob."
            )
        parts += more
    traits = [DELIMITERS[first.delimiter], *["no header"] * (not first.has_header)]
    described = f"text with {', '.join(traits + ['decimal commas'] * first.decimal_comma)}"
    return Source(
        name,
        described,
        parts,
        labels_of(first.names, first.picks),
        [pa.null() if first.integer_ids else pa.string()],
        unused(first.names, first.picks),
        first.directed,
        first.bipartite,
    )


def _survey(
    columns: Columns, encoding: str, header: bool | None, first: Layout | None, file: File
) -> tuple[Layout, list[Part]] | None:
    text = text_file(file, encoding)
    sample, whole = _sample(text)
    layout = find_layout(sample, file.name, columns, header, first)
    if layout is None and not whole:
        raise InputError(
            f"{file.name} has no row in its first {LONGEST_SAMPLE_BYTES >> 20} MB. Is it an edge list?"
        )
    if layout is None:
        return None
    ranges: list[tuple[int, int | None]] = [(layout.start, None)]
    size = len(sample) if whole else file.size * (USUAL_COMPRESSION if text.compression else 1)
    if text.is_utf8 and not text.compression and layout.splittable and size > PART_BYTES:
        starts = list(range(layout.start, size, PART_BYTES))
        ranges = list(zip(starts, [*starts[1:], None], strict=True))
    labels = labels_of(layout.names, layout.picks)
    return layout, [
        Part(
            partial(_read, text, layout, start, end),
            file.name,
            labels,
            int(((end or size) - start) / layout.row_bytes),
            None,
        )
        for start, end in ranges
    ]


def _sample(text: TextFile) -> tuple[bytes, bool]:
    """The first lines, with some that are no comments, and whether that is all."""
    sample = b""
    with text.open() as stream:
        while more := stream.read(SAMPLE_BYTES):
            sample += more
            rows = [line for line in more.splitlines()[1:-1] if line.lstrip(b" \t,;")[:1] not in b"#%"]
            if len(more) >= SAMPLE_BYTES and (len(rows) > 1 or len(sample) >= LONGEST_SAMPLE_BYTES):
                sample = sample[: _after_last_line(sample)]
                break
        sample.decode()
        if b"\0" in sample:
            raise UnicodeDecodeError(text.encoding, sample, sample.index(b"\0"), 0, "binary")
    return sample, not more


def _after_last_line(chunk: bytes) -> int:
    return max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1


def _chunks(text: TextFile, layout: Layout, start: int, end: int | None) -> Iterator[bytes]:
    """The lines that start in a range of bytes, cut anywhere."""
    with text.open() as stream:
        if start == layout.start:
            chunk = b""
            while len(chunk) < start and (more := stream.read(start - len(chunk))):
                chunk += more
            yield chunk[start:]
            position = len(chunk)
        else:
            stream.seek(start - 1)
            position = start - 1 + len(_rest_of_line(stream))
            stream.seek(position)
            if end is not None and position >= end:
                return
        while chunk := stream.read(CHUNK_BYTES if end is None else min(CHUNK_BYTES, end - position)):
            position += len(chunk)
            yield chunk
            if position == end:
                yield b"" if chunk.endswith((b"\n", b"\r")) else _rest_of_line(stream)
                return


def _rest_of_line(stream: Any) -> bytes:
    """Up to the next line end, with its first byte. The stream is left somewhere past it."""
    line = b""
    while more := stream.read(max(len(line), 1 << 12)):
        ends = [at for at in (more.find(b"\n"), more.find(b"\r")) if at >= 0]
        if ends:
            return line + bytes(more[: min(ends) + 1])
        line += more
    return line


def _read(text: TextFile, layout: Layout, start: int, end: int | None) -> Iterator[pa.Table]:
    name = text.file.name
    header = tidy_rows(layout.repeated_header.encode() + b"\n", layout.delimiter, 0, True).rows
    left = b""
    for chunk in _with_last_line_end(_chunks(text, layout, start, end)):
        raw = left + chunk
        tidied = tidy_rows(raw, layout.delimiter, layout.width, layout.marked_ids)
        left = raw[tidied.consumed :]
        if len(left) > LONGEST_ROW_BYTES:
            break
        if tidied.doubtful is not None and not layout.integer_ids:
            raise InputError(
                f"{name}: the line {_line_at(raw, tidied.doubtful)!r} may be a comment or an edge. "
                "Put a space after a comment's mark, or quotes around an id that starts with one."
            )
        rows = tidied.rows
        if not rows.isascii():
            rows = rows.replace(b"\n" + codecs.BOM_UTF8, b"\n")  # of files that were joined end to end
            with text.decoding():
                rows.decode()
        while header and (rows.startswith(header) or b"\n" + header in rows):
            rows = rows.removeprefix(header).replace(b"\n" + header, b"\n")
        if rows:
            yield _parse(rows, layout, name, tidied.spanning)
    if left:
        raise InputError(
            f"{name}: a quote in the line {_line_at(left, 0)!r} is not closed. Close it or, if the field "
            "spans lines, gzip the file so that it is read from its start."
        )


def _with_last_line_end(chunks: Iterator[bytes]) -> Iterator[bytes]:
    yield from chunks
    yield b"\n"


def _line_at(raw: bytes, start: int) -> str:
    return raw[start : start + 80].splitlines()[0].decode(errors="replace")


def _parse(rows: bytes, layout: Layout, name: str, spanning: bool) -> pa.Table:
    """Every column is read as text, so that ids stay as typed."""
    ragged = []

    def note(row: Any) -> str:
        ragged.append(row)
        return "error"

    fields = [str(at) for at in range(layout.width)]
    wanted = [fields[at] for at in layout.picks.values()]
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
            ),
        ).rename_columns(list(layout.picks))
    except pa.ArrowInvalid:
        if not ragged:
            raise
        raise InputError(
            f"{name}: the row {ragged[0].text[:80]!r} has {ragged[0].actual_columns} fields between "
            f"{DELIMITERS[layout.delimiter]}, where {layout.width} are expected.\nMend or delete it; start a "
            "title with `# `; put quotes around a field that holds the separator. Adjacency lists (METIS, "
            "SIF) are not read."
        ) from None
    for role in layout.picks.keys() & ID_ROLES if spanning else ():
        broken = pc.filter(table[role], pc.match_substring_regex(table[role], r"[\r\n]"))
        if len(broken):
            raise InputError(
                f"{name}: the id {broken[0].as_py()[:80]!r} spans lines. Remove the stray quote."
            )
    if layout.decimal_comma:
        # A point then marks thousands, or nothing. What it is changed to is refused as no number.
        weights = pc.replace_substring(pc.replace_substring(table["weight"], ".", "·"), ",", ".")
        table = table.set_column(table.column_names.index("weight"), "weight", weights)
    return table
