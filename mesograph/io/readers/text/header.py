"""Whether a delimited file has a header, and which row it is."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from mesograph.errors import InputError
from mesograph.io.readers.columns import Columns, numbered, plain, suffixed_pairs
from mesograph.io.readers.lookalikes import NUMBER

TITLE_ROWS = 12
NO_NUMBER = ("", "nan", "inf", "na", "null")
COLUMN_WORD = re.compile(
    r"(.*[\W_])?id|(author|paper|user|item|node|name|person|actor|movie|gene|protein|citing|cited|follower|"
    r"followee|parent|child|member|group|community|label|weight|value|count|score|time|date)s?(id)?",
    re.IGNORECASE,
)


class Row(NamedTuple):
    number: int  # of its line, from 1
    text: str
    end: int  # the offset of the next line
    fields: Sequence[str] = ()

    def __str__(self) -> str:
        return f"line {self.number} ({self.text[:60]!r})"


def usual_width(rows: Sequence[Row]) -> int:
    return Counter(len(row.fields) for row in rows).most_common(1)[0][0]


def find_header(
    rows: Sequence[Row], name: str, columns: Columns, declared: bool, sure_only: bool
) -> Row | None:
    """Rows above the header are a title. With `sure_only`, a doubtful first row is data."""
    width = usual_width(rows)
    full = [row for row in rows if len(row.fields) == width]
    top = next((row for row in full if sum(map(bool, row.fields)) >= min(width, 2)), full[0])
    named = [row for row in rows[:TITLE_ROWS] if columns.named_in(row.fields)]
    if named and top not in named:
        if named[0].number > top.number and all(top.fields):
            raise InputError(
                f"{name}: {top} comes before the header in line {named[0].number}. Delete the lines above "
                f"the header, or start them with `# `. If line {named[0].number} is an edge, give "
                "--no-header."
            )
        return named[0]
    below = [row.fields for row in full if row.number > top.number and row.fields != top.fields]
    counts = list(top.fields) == numbered(width)
    found = (
        declared
        or bool(named)
        or (_is_pandas_header(top, below) if counts else _are_names(top.fields, below))
    )
    if found is None and not sure_only:
        raise InputError(
            f"{name}: cannot tell whether {top} names the columns{', as pandas does by default,' * counts} "
            "or is data. Give the file a header with the usual names. For an edge list, you can instead give "
            "--header or --no-header."
        )
    return top if found else None


def with_row_names(rows: list[Row], columns: Columns) -> list[Row]:
    """R's `write.table` starts each row with its name, and gives that column none in the header."""
    if len(rows) < 2 or len(rows[0].fields) + 1 != usual_width(rows[1:]) or not rows[1].fields[-1]:
        return rows
    top, *rest = rows
    quoted = top.text.startswith('"') and top.text.endswith('"') and rest[0].text.startswith('"')
    counted = [row.fields[0] for row in rest] == numbered(len(rows))[1:] and columns.named_in(top.fields)
    # Under two names, a number in third place may be a weight.
    sure = counted and (len(top.fields) > 2 or not NUMBER.fullmatch(rest[0].fields[-1]))
    return [top._replace(fields=["", *top.fields]), *rest] if quoted or sure else rows


def is_header_comment(fields: Sequence[str], columns: Columns) -> bool:
    """As in `# FromNodeId ToNodeId`."""
    ids = all(plain(field).endswith("id") for field in fields[:2])
    return ids or columns.named_in(fields) or _has_numbered_names(fields)


def _is_pandas_header(top: Row, rest: Sequence[Sequence[str]]) -> bool | None:
    """`0,1,2` shows as a header above text or decimals. None where it could be one or an edge."""
    if not rest:
        return False
    ids = {field for row in rest for field in row[:2]}
    others = [list(filter(None, column)) for column in list(zip(*rest, strict=True))[2:]]
    decimals = any(column and all("." in field for field in column) for column in others)
    if decimals or not any(map(NUMBER.fullmatch, ids)):
        return True
    # Many edge lists start with `0,1`, so that raises doubt only where the numbering breaks off.
    unusual = len(top.fields) > 2 and " " not in top.text
    return None if unusual or ids.isdisjoint(numbered(3)) else False


def _are_names(top: Sequence[str], rest: Sequence[Sequence[str]]) -> bool | None:
    """The signs, strongest first. None if there is none."""
    below = [[row[at] for row in rest if row[at]] for at in range(len(top))]
    numeric = [bool(column) and all(map(NUMBER.fullmatch, column)) for column in below]
    ends, ids = top[:2], {field for column in below[:2] for field in column}
    if len(top) > 2 and not top[0] and all(top[1:]) and numeric[0]:  # above the index that pandas or R wrote
        return True
    words = [field for field in ends if not NUMBER.fullmatch(field)]
    if not words or ids & set(words) or not all(ends):
        return False
    if len(words) < len(ends):  # as in the title `Edges 2024`, above ids that are all numbers or all words
        return None if len(rest) > 1 and len({bool(NUMBER.fullmatch(field)) for field in ids}) == 1 else False
    for field, numbers in zip(top, numeric, strict=True):
        if numbers and not NUMBER.fullmatch(field) and field.lower() not in NO_NUMBER:
            return True
    if any(map(COLUMN_WORD.fullmatch, ends)):
        return True
    if any(map(NUMBER.fullmatch, top)):
        return False
    shapes = {_shape(field) for field in ids}
    if shapes & set(map(_shape, ends)):
        return False
    if _has_numbered_names(top):
        return True
    digits = {"0" in shape for shape in shapes}
    if any("0" in _shape(field) for field in ends):
        return None if digits == {False} else False
    return True if digits == {True} else None if rest else False


def _has_numbered_names(fields: Sequence[str]) -> bool:
    """As in `protein1 protein2`, and not as in `P10231 P10232`."""
    return any(re.fullmatch(r"\D{2,}\d?\D*", fields[first]) for first, _ in suffixed_pairs(fields))


def _shape(field: str) -> str:
    """What ids of one scheme have in common: `user17` and `user3` are both `user0`."""
    return "0@" if "@" in field else re.sub(r"\d+", "0", field)
