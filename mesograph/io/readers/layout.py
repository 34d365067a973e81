"""How a delimited file is laid out, judged from its start. What cannot be told is refused, not guessed."""

import csv
import re
from codecs import BOM_UTF8
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from mesograph.errors import InputError
from mesograph.io.readers.columns import Columns, EdgeColumns, numbered, plain
from mesograph.io.readers.header import NUMBER, TITLE_ROWS, Row, find_header, is_header_comment, usual_width
from mesograph.io.readers.lookalikes import refuse_lookalikes
from mesograph.io.readers.source import ID_ROLES

DELIMITERS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}
JUDGED_ROWS = 1000
INTEGER = re.compile(r"-?\d*")
KONECT_KIND = re.compile(r"%\s*(sym|asym|bip)\b")
BLANK = re.compile(r'[ \t,;"]*|sep=.')  # Excel writes both
RULER = re.compile(r"[ \t|+:]*[-=]{3,}[-= \t|+:,;]*")  # under the header in Markdown and SQL shells
PREAMBLE = re.compile(rb"(%b)?(sep=.[\r\n])?" % BOM_UTF8)
COMMENT = re.compile(r"[ \t]*[#%]")
# Spaces separate two numbers, whatever follows them, or two words and a weight such as 1,5.
SPACED = re.compile(r"\d+( [ \t]*|\t[ \t]+)\d+(\s|$)|([^\s,;|]+ +){2}\d+(,\d+)?$")
MARKED_ID = re.compile(r"[ \t]*([#%])(?!\1)\S")


class Layout(NamedTuple):
    delimiter: str
    width: int  # fields in each row
    names: list[str]  # numbers where there is no header
    picks: dict[str, int]
    start: int  # the offset of the data
    has_header: bool
    repeated_header: str  # a line to drop wherever it comes, as it does in files joined end to end
    integer_ids: bool
    marked_ids: bool  # ids start with `#` or `%`, as hashtags do
    decimal_comma: bool
    splittable: bool  # no quoted field spans lines
    directed: bool | None
    bipartite: bool
    row_bytes: float


def find_layout(
    sample: bytes, name: str, columns: Columns, header: bool | None, first: Layout | None = None
) -> Layout | None:
    """From whole lines of UTF-8, or None if no line is a row. A part with no header follows the `first`."""
    lines = _lines(sample)
    marked_ids = _ids_have_marks(lines[:JUDGED_ROWS])
    body = [
        line for line in lines if not COMMENT.match(line.text) or (marked_ids and MARKED_ID.match(line.text))
    ]
    if not body:
        return None
    judged = body[:JUDGED_ROWS]
    delimiter = _delimiter(judged, columns) if first is None or first.has_header else first.delimiter
    rows = [line._replace(fields=_split(line.text, delimiter)) for line in judged]
    top, comment = None, _header_comment(lines, rows, delimiter, columns)
    if first is None and comment is None and _is_unnamed_edge_list(rows, columns):
        refuse_lookalikes(rows, name)
    if header is not False and (first is None or first.has_header or columns.named_in(rows[0].fields)):
        declared = (bool(header) or (first is not None and rows[0].fields == first.names)) and comment is None
        top = find_header(rows, name, columns, declared, sure_only=bool(first or comment)) or comment
    if top is not None:
        names, width = [top.fields[0].lstrip("#% "), *top.fields[1:]], len(top.fields)
        rows = [row for row in rows if row.number > top.number and row.fields != top.fields]
        if rows and RULER.fullmatch(rows[0].text):
            top = top._replace(end=rows.pop(0).end)
    elif first is not None:
        names, width = first.names, first.width
    else:
        names, width = _headless_names(rows, name, columns), usual_width(rows)
    picks = columns.pick(names, name)
    values = {
        role: [row.fields[at] for row in rows if len(row.fields) == width] for role, at in picks.items()
    }
    ends = [values[role] for role in ID_ROLES if role in values]
    _refuse_pointed_ids(ends, name)
    ids = {field for column in ends for field in column}
    preamble = next(PREAMBLE.finditer(sample)).end()
    konect = KONECT_KIND.match(lines[0].text)
    return Layout(
        delimiter,
        width,
        names,
        picks,
        start=top.end if top else preamble,
        has_header=top is not None,
        repeated_header=top.text if top and ids.isdisjoint(names) else "",
        integer_ids=all(map(INTEGER.fullmatch, ids)),
        marked_ids=marked_ids,
        decimal_comma=_has_decimal_commas(values.get("weight", []), delimiter, name),
        splittable=not any(line.text.count('"') % 2 for line in body),
        directed=konect[1] == "asym" if konect else _gephi_direction(names, rows),
        bipartite=bool(konect and konect[1] == "bip"),
        row_bytes=len(sample) / len(body),
    )


def _lines(sample: bytes) -> list[Row]:
    raw = sample.splitlines(keepends=True)
    texts = (line.removeprefix(BOM_UTF8).decode().rstrip("\r\n") for line in raw)
    placed = enumerate(zip(texts, accumulate(map(len, raw)), strict=True), 1)
    return [Row(number, text, end) for number, (text, end) in placed if not BLANK.fullmatch(text)]


def _split(text: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        text = text.replace("\t", " ").strip(" ")
    fields = next(csv.reader([text[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True))
    return [field.strip(" \t") for field in fields]


def _ids_have_marks(lines: Sequence[Row]) -> bool:
    """`#` starts ids, not comments, where it also starts a second field, or starts most of the rows."""
    if any(re.match(r"\d+[ \t,;]+\d+\b", line.text) for line in lines):
        return False
    if any(re.fullmatch(r"#?[^\s#%,;]+[ \t,;]+#\w+([ \t,;].*)?", line.text) for line in lines):
        return True
    return sum(bool(re.match(r"#\w+[\t,;]\S", line.text)) for line in lines) > max(2, len(lines) / 2)


def _delimiter(lines: Sequence[Row], columns: Columns) -> str:
    """The one that shows a header, or else the first that most rows have."""
    for line, following in zip(lines[:TITLE_ROWS], [*lines[1:], lines[-1]], strict=False):
        for delimiter in DELIMITERS:
            fields = _split(line.text, delimiter)
            if 1 < len(fields) == len(_split(following.text, delimiter)) and columns.named_in(fields):
                return delimiter
    if columns.least == 1 and columns.named_in([lines[0].text.strip('" ')]):
        return "\t"
    bare = [re.sub(r'"[^"]*"', "x", line.text).strip() for line in lines]
    spaced = sum(bool(SPACED.match(text)) for text in bare)
    for delimiter in DELIMITERS:
        if 2 * spaced <= len(bare) < 2 * sum(delimiter in text for text in bare):
            return delimiter
    return " " if spaced or columns.least > 1 else "\t"


def _header_comment(
    lines: Sequence[Row], rows: Sequence[Row], delimiter: str, columns: Columns
) -> Row | None:
    above = [line for line in lines if line.number < rows[0].number]
    fields = _split(above[-1].text.lstrip("#% \t") or "#", delimiter) if above else []
    fits = len(fields) == usual_width(rows) and is_header_comment(fields, columns)
    return above[-1]._replace(fields=fields) if fits else None


def _is_unnamed_edge_list(rows: Sequence[Row], columns: Columns) -> bool:
    asked = not isinstance(columns, EdgeColumns) or columns.options.source is not None
    return not asked and not any(columns.named_in(row.fields) for row in rows[:TITLE_ROWS])


def _headless_names(rows: Sequence[Row], name: str, columns: Columns) -> list[str]:
    width = usual_width(rows)
    full = [row.fields for row in rows if len(row.fields) == width]
    if width < columns.least:
        raise InputError(
            f"{name}: {rows[0]} does not split into {columns.least} columns. "
            "Separate them with commas, tabs, semicolons or spaces."
        )
    filled = max((at + 1 for fields in full for at, field in enumerate(fields) if field), default=0)
    return numbered(max(filled, columns.least))  # rows may end with a delimiter


def _refuse_pointed_ids(ends: Sequence[Sequence[str]], name: str) -> None:
    """A column that pandas held as floats would otherwise share no node with the other."""
    pointed = [end for end in ends if any(end) and all(re.fullmatch(r"(-?\d+\.0+)?", field) for field in end)]
    if pointed and any(any(end) and all(map(INTEGER.fullmatch, end)) for end in ends):
        raise InputError(
            f"{name}: one column spells its ids like {next(filter(None, pointed[0]))} and the other as plain "
            "integers, so no id would match. Save both columns as integers."
        )


def _has_decimal_commas(weights: Sequence[str], delimiter: str, name: str) -> bool:
    """1,234 is refused where nothing else shows what its comma means, and so is 1.234 among semicolons."""
    for mark in ",." if delimiter == ";" else ",":
        marked = [weight for weight in weights if mark in weight and NUMBER.fullmatch(weight)]
        grouped = re.compile(rf"[1-9]\d{{0,2}}([{mark}]\d{{3}})+(\.\d+)?")
        if marked and all(map(grouped.fullmatch, marked)) and (mark == "," or len(marked) < len(weights)):
            raise InputError(
                f"{name}: in the weight {marked[0]}, `{mark}` may mark thousands or decimals. "
                "Save the weights with a decimal point, no thousands separator, and commas between columns."
            )
        if marked:
            return mark == ","
    return False


def _gephi_direction(names: Sequence[str], rows: Sequence[Row]) -> bool | None:
    """Gephi's edge tables declare the direction in a column `Type`."""
    at = next((at for at, name in enumerate(names) if plain(name) == "type"), None)
    kinds = {row.fields[at].lower() for row in rows if at is not None and at < len(row.fields)}
    return {"directed": True, "undirected": False}.get(kinds.pop()) if len(kinds) == 1 else None
