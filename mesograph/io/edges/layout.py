"""How a delimited file is laid out, judged from its start. What cannot be told is refused, not guessed."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from mesograph.errors import InputError
from mesograph.io.edges.columns import Columns, numbered, plain, suffixed_pairs
from mesograph.io.edges.source import ID_ROLES

DELIMITERS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}
BYTE_ORDER_MARK = b"\xef\xbb\xbf"
TITLE_ROWS = 12
NUMBER = re.compile(r"[+-]?(\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)?")
HEADER_WORD = re.compile(
    r"(.*[\W_])?id|(author|paper|user|item|node|name|person|actor|movie|gene|protein|citing|cited|follower|"
    r"followee|parent|child|member|group|community|label|weight|value|count|score|time|timestamp|date)s?(id)?",
    re.IGNORECASE,
)
KONECT = re.compile(r"%\s*(sym|asym|bip)\b")


class Line(NamedTuple):
    number: int  # from 1
    text: str
    end: int  # the offset of the next line


class Layout(NamedTuple):
    delimiter: str
    width: int  # fields in each row
    names: list[str]  # numbers where there is no header
    picks: dict[str, int]
    start: int  # the offset of the data
    header: str  # the header's line, if it has one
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
    """`sample` is whole lines of UTF-8. A later part with no header follows the `first`. None if it has no rows."""
    raw = sample.splitlines(keepends=True)
    texts = [line.removeprefix(BYTE_ORDER_MARK).decode().rstrip("\r\n") for line in raw]
    lines = [
        Line(*line) for line in zip(range(1, len(raw) + 1), texts, accumulate(map(len, raw)), strict=True)
    ]
    lines = [line for line in lines if line.text.strip(' \t,;"') and not re.fullmatch(r"sep=.", line.text)]
    marked_ids = _ids_have_marks(lines)
    body = [line for line in lines if not _is_comment(line.text, marked_ids)]
    if not body:
        return None
    delimiter = _delimiter(body, columns) if first is None or first.header else first.delimiter
    rows = [split(line.text, delimiter) for line in body]
    comments = [line for line in lines if line.number < body[0].number]
    if header is False or (first is not None and not first.header):
        top = None
    else:
        top = _header_row(
            body, rows, name, columns, header, sure_only=first is not None and bool(first.header)
        )
    title, data = (None, rows) if top is None else (body[top], rows[top + 1 :])
    names = [] if top is None else rows[top]
    width = len(names) or Counter(map(len, rows)).most_common(1)[0][0]
    if comments and header is not False and (top is None or header):
        named = split(comments[-1].text.lstrip("#% \t"), delimiter)
        if len(named) == width and _names_columns(named, columns):
            title, names, data = comments[-1], named, rows
    data = [row for row in data if len(row) == width]
    if names:
        names[0] = names[0].lstrip("#% ")
    elif first is not None:
        names, width = first.names, first.width
    else:
        names = numbered(max((at + 1 for row in data for at, field in enumerate(row) if field), default=0))
        _check_headless(body, rows, width, name, columns)
    picks = columns.pick(names, name)
    ids = [row[picks[role]] for row in data for role in ID_ROLES if role in picks and len(row) == width]
    weights = [row[picks["weight"]] for row in data if "weight" in picks and len(row) == width]
    declared = KONECT.match(lines[0].text)
    start = title.end if title else len(BYTE_ORDER_MARK) * sample.startswith(BYTE_ORDER_MARK)
    return Layout(
        delimiter,
        width,
        names,
        picks,
        start,
        header=title.text if title else "",
        integer_ids=all(re.fullmatch(r"-?\d*", field) for field in ids),
        marked_ids=marked_ids,
        decimal_comma=_has_decimal_commas(weights, delimiter, name),
        splittable=not any(line.text.count('"') % 2 for line in body),
        directed=declared[1] == "asym" if declared else _gephi_direction(names, data),
        bipartite=bool(declared and declared[1] == "bip"),
        row_bytes=len(sample) / len(body),
    )


def split(text: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        text = text.replace("\t", " ").strip(" ")
    return [
        field.strip(" \t") for field in next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
    ]


def _is_comment(text: str, marked_ids: bool) -> bool:
    return bool(re.match(r"[ \t]*[#%](?![^\s#%])" if marked_ids else r"[ \t]*[#%]", text))


def _ids_have_marks(lines: Sequence[Line]) -> bool:
    """Marks start ids, not comments, if a pair of fields both have one or most rows start with one."""
    marked = [line.text for line in lines if re.match(r"[#%][^\s#%]", line.text)]
    if any(
        re.fullmatch(r"[^\s#%,;]\S*[ \t,;]+#\w+([\t,;].*)?|#\w+[ \t,;]+#\w+([ \t,;].*)?", line.text)
        for line in lines
    ):
        return not any(re.fullmatch(r"\d+[ \t,;]+\d+([ \t,;].*)?", line.text) for line in lines)
    rows = [text for text in marked if re.match(r"#[^\W\d]\w*[\t,;]\S", text)]
    return len(rows) > max(2, len(lines) / 2)


def _delimiter(body: Sequence[Line], columns: Columns) -> str:
    for line, following in zip(body[:TITLE_ROWS], [*body[1:], body[-1]], strict=False):
        for delimiter in DELIMITERS:
            fields = split(line.text, delimiter)
            if (
                len(fields) > 1
                and len(fields) == len(split(following.text, delimiter))
                and columns.named_in(fields)
            ):
                return delimiter
    if columns.least == 1 and columns.named_in([body[0].text.strip('" ')]):
        return "\t"
    bare = [re.sub(r'"[^"]*"', "x", line.text).strip() for line in body]
    spaced = sum(bool(re.match(r"\d+( [ \t]*|\t[ \t]+)\d+(\s|$)", text)) for text in bare)
    for delimiter in DELIMITERS:
        if 2 * spaced <= len(bare) < 2 * sum(delimiter in text for text in bare):
            return delimiter
    return " " if spaced or columns.least > 1 else "\t"


def _header_row(
    body: Sequence[Line],
    rows: list[list[str]],
    name: str,
    columns: Columns,
    header: bool | None,
    sure_only: bool,
) -> int | None:
    width = Counter(map(len, rows)).most_common(1)[0][0]
    filled = [at for at, row in enumerate(rows) if len(row) == width and sum(map(bool, row)) >= min(width, 2)]
    top = filled[0] if filled else 0
    named = next((at for at, row in enumerate(rows[:TITLE_ROWS]) if columns.named_in(row)), None)
    if named is not None and named <= top and (len(rows[named]) == width or named == 0):
        return named if len(rows[named]) == width or not columns.named_in(rows[top]) else top
    if named is not None and named > top and all(rows[top]):
        raise InputError(
            f"{name}: line {body[top].number} ({body[top].text[:60]!r}) comes before the header in line "
            f"{body[named].number}. Delete the lines above the header, or start them with `# `. If line "
            f"{body[named].number} is an edge, give --no-header."
        )
    if named is not None and named > top:
        return named
    found = header or _looks_like_header(rows[top], [row for row in rows[top + 1 :] if len(row) == width])
    if found is None and not sure_only:
        raise InputError(
            f"{name}: cannot tell whether line {body[top].number} ({body[top].text[:60]!r}) names the columns "
            "or is data. Give --header or --no-header, or name the columns with --source and --target."
        )
    return top if found else None


def _looks_like_header(top: list[str], rest: list[list[str]]) -> bool | None:
    rest = [row for row in rest if row != top]
    if suffixed_pairs(top) and top[:2] not in (["0", "1"], ["1", "2"]) and not rest:
        return None
    below = [[row[at] for row in rest if row[at]] for at in range(len(top))]
    numeric = [bool(column) and all(NUMBER.fullmatch(field) for field in column) for column in below]
    if any(NUMBER.fullmatch(field) for field in top):
        # pandas writes 0, 1, 2 above unnamed columns, which shows only where the ids are text.
        return top == numbered(len(top)) and bool(rest) and not any(map(NUMBER.fullmatch, below[0]))
    ids = {field for column in below[:2] for field in column}
    if ids & set(top[:2]):
        return False
    if any(
        number and field and field.lower() not in ("nan", "inf", "na", "null")
        for number, field in zip(numeric, top, strict=True)
    ):
        return True
    if not top[0] or any(HEADER_WORD.fullmatch(field) for field in top[:2]):
        return True
    shapes = {_shape(field) for field in ids}
    if all(re.search(r"[\d@]", field) and _shape(field) in shapes for field in top[:2]):
        return False
    if (
        not any(re.search(r"\d", field) for field in top[:2])
        and ids
        and all("0" in shape for shape in shapes)
    ):
        return True
    if any(len(top[first]) > 2 and not re.search(r"\d\d", top[first]) for first, _ in suffixed_pairs(top)):
        return True
    return False if any(re.search(r"\d", field) for field in top[:2]) else None


def _shape(field: str) -> str:
    """What ids of one scheme have in common: `user17` and `user3` are both `user0`."""
    return re.sub(r"\d+", "0", field) if "@" not in field else "0@"


def _names_columns(fields: list[str], columns: Columns) -> bool:
    """Whether a comment is the header."""
    ids = all(plain(field).endswith("id") for field in fields[:2])
    return (
        columns.named_in(fields) or ids or any(len(fields[first]) > 2 for first, _ in suffixed_pairs(fields))
    )


def _check_headless(
    body: Sequence[Line], rows: list[list[str]], width: int, name: str, columns: Columns
) -> None:
    if width < columns.least:
        raise InputError(
            f"{name}: line {body[0].number} ({body[0].text[:60]!r}) does not split into {columns.least} columns. "
            "Separate them with commas, tabs, semicolons or spaces."
        )
    if width > 4 and (len(rows) == width or width > 32) and all(map(NUMBER.fullmatch, rows[0])):
        raise InputError(
            f"{name} looks like an adjacency matrix, with {width} numbers in each row. Give an edge list with "
            "a header, or in Python pass the matrix as a SciPy sparse array."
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


def _gephi_direction(names: Sequence[str], rows: Sequence[Sequence[str]]) -> bool | None:
    """Gephi's edge tables declare the direction in a column `Type`."""
    at = next((at for at, name in enumerate(names) if plain(name) == "type"), None)
    kinds = {row[at].lower() for row in rows if at is not None and at < len(row)}
    return {"directed": True, "undirected": False}.get(kinds.pop()) if len(kinds) == 1 else None
