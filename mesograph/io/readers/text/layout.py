"""How a delimited file is laid out, judged from its start. What cannot be told is refused, not guessed."""

import csv
import re
from codecs import BOM_UTF8
from collections.abc import Sequence
from itertools import accumulate, takewhile
from typing import NamedTuple

from mesograph.errors import InputError
from mesograph.io.readers.checks import FLOAT_ID, MISSING
from mesograph.io.readers.columns import Columns, EdgeColumns, is_unnamed, numbered, plain
from mesograph.io.readers.lookalikes import (
    JUDGED_ROWS,
    NUMBER,
    WIDEST_EDGE_LIST,
    refuse_lookalikes,
    refuse_times,
)
from mesograph.io.readers.source import ID_ROLES
from mesograph.io.readers.text.header import (
    TITLE_ROWS,
    Row,
    find_header,
    is_header_comment,
    usual_width,
    with_row_names,
)
from mesograph.options import InputOptions

DELIMITERS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}
INTEGER = re.compile(rf"-?\d+\s?|{FLOAT_ID}|{MISSING}")
# How KONECT and SNAP declare the kind of graph.
DECLARATION = re.compile(r"%\s*(sym|asym|bip)\b|#\s*(Directed|Undirected) (?:\w+ )?(?:graph|network)\b")
BLANK = re.compile(r'[ \t,;"]*|sep=.')  # Excel writes both
RULER = re.compile(r"[ \t|+:]*[-=]{3,}[-= \t|+:,;]*")  # under the header in Markdown and SQL shells
PREAMBLE = re.compile(rb"(%b)?(sep=.[\r\n])?" % BOM_UTF8)
COMMENT = re.compile(r"[ \t]*[#%]")
# Spaces separate two numbers, whatever follows them, or two words and a weight such as 1,5.
SPACED = re.compile(r"\d+( [ \t]*|\t[ \t]+)\d+(\s|$)|([^\s,;|]+ +){2}\d+(,\d+)?$")
MARKED_ID = re.compile(r"[ \t]*([#%])(?!\1)\S")
# Edges as programs print them, whose punctuation would pass for columns.
NOTATIONS = {
    r"\S+[ \t]+(<?[-=]+>|--)[ \t]+\S+": "Remove the arrows",
    r"[(\[][^()\[\]]*[)\]],?$": "Remove the brackets",
    r"(e([ \t]+\d+){2}|a([ \t]+\d+){3})\b": "If this is DIMACS, start it with a line `p edge NODES EDGES`",
}
NULLS = ["\\N", "#N/A", "<NA>"]  # as databases, Excel and pandas write a missing value. None is anyone's id.
NULLS_AMONG_QUOTED = [*NULLS, "NA", "NULL"]


class Layout(NamedTuple):
    delimiter: str
    width: int  # fields in each row
    names: list[str]  # numbers where there is no header
    picks: dict[str, int]
    start: int  # the offset of the data
    has_header: bool
    repeated_header: str  # a line to drop wherever it comes, as it does in files joined end to end
    integers: set[str]  # the roles whose ids may all be integers
    nulls: list[str]  # what stands for a missing value, unless it is in quotes
    marked_ids: bool  # ids start with `#` or `%`, as hashtags do
    decimal_comma: bool
    splittable: bool  # no quoted field spans lines
    directed: bool | None
    bipartite: bool
    unless_mirrored: bool
    edge_type: int | None  # the column in which Gephi says of each row whether it is directed
    row_bytes: float


def find_layout(
    sample: bytes, name: str, columns: Columns, options: InputOptions, first: Layout | None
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
    header, delimiter = options.header, options.delimiter
    if delimiter is None:
        delimiter = _delimiter(judged, columns) if first is None or first.has_header else first.delimiter
    rows = [line._replace(fields=_split(line.text, delimiter)) for line in judged]
    rows = rows if header is False else with_row_names(rows, columns)
    top, comment = None, _header_comment(lines, rows, delimiter, columns)
    declaration = next(filter(None, (DECLARATION.match(line.text) for line in lines[:TITLE_ROWS])), None)
    kind = declaration and (declaration[1] or declaration[2])
    if not (first or comment or kind) and _is_unnamed_edge_list(rows, columns):
        _refuse_lookalikes(rows, name)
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
    if "weight" in picks and options.weight is None and first is None and is_unnamed(names):
        refuse_times(values["weight"], name)
    ends = {role: values[role] for role in ID_ROLES if role in values}
    ids = {field for column in ends.values() for field in column}
    integers = {role for role, column in ends.items() if _are_integers(column)}
    edge_type, directed = _gephi_direction(names, rows, picks, options, first)
    return Layout(
        delimiter,
        width,
        names,
        picks,
        start=top.end if top else _after_leading_comments(sample, lines),
        has_header=top is not None,
        repeated_header=top.text if top and ids.isdisjoint(filter(None, names)) else "",
        integers=integers,
        nulls=[] if len(integers) == len(ends) else NULLS_AMONG_QUOTED if _are_quoted(ids, rows) else NULLS,
        marked_ids=marked_ids,
        decimal_comma=_has_decimal_commas(values.get("weight", []), delimiter, name),
        splittable=b"\n" in sample and not any(line.text.count('"') % 2 for line in body),
        directed=kind in ("asym", "Directed") if kind else directed,
        bipartite=kind == "bip",
        unless_mirrored=kind == "Directed",
        edge_type=edge_type,
        row_bytes=len(sample) / len(body),
    )


def may_be_row(line: str, layout: Layout) -> bool:
    """Of a line that starts like a comment, and has as many fields as a row."""
    fields, ends = _split(line, layout.delimiter), [layout.picks.get(role) for role in ID_ROLES]
    first, *others = fields
    if len(first) == 1 and layout.delimiter in " \t":  # the mark stands apart
        return False
    if not all(
        NUMBER.fullmatch(fields[at])
        for role, at in layout.picks.items()
        if role == "weight" and 0 < at < len(fields)
    ):
        return False
    if [first.lstrip("#% "), *others] == layout.names:
        return False
    if layout.integers == layout.picks.keys() & ID_ROLES:  # a row that was struck out is a comment
        rest = [field for at, field in enumerate(others, 1) if at in ends]
        return bool(rest) and all(map(INTEGER.fullmatch, rest)) and not first[1:].strip().isdecimal()
    return first[1:2] != " " or (bool(others) and f"{layout.delimiter} " not in line)  # or it is prose


def _after_leading_comments(sample: bytes, lines: Sequence[Row]) -> int:
    comments = takewhile(lambda line: re.match(r"[#%](?:[#% \t]|$)", line.text), lines)
    return max([next(PREAMBLE.finditer(sample)).end(), *(line.end for line in comments)])


def _are_integers(fields: Sequence[str]) -> bool:
    return all(map(INTEGER.fullmatch, fields)) and (not any(fields) or any(map(NUMBER.fullmatch, fields)))


def _are_quoted(ids: set[str], rows: Sequence[Row]) -> bool:
    """As R writes them, which leaves only a missing value bare."""
    words = {word for row in rows for word in re.findall(r'"([^"]*)"', row.text)}
    return bool(words) and ids - {"", *NULLS_AMONG_QUOTED} <= words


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


def _refuse_lookalikes(rows: Sequence[Row], name: str) -> None:
    for notation, remedy in NOTATIONS.items():
        if all(re.match(notation, row.text.strip()) for row in rows):
            raise InputError(f"{name}: {rows[0]} is not a row of plain columns. {remedy}.")
    cells = [row.fields[: len(row.fields) - (not row.fields[-1])] or row.fields for row in rows]
    refuse_lookalikes(cells, name)
    indexed = [fields[0] for fields in cells] == numbered(len(cells)) and len(cells) > WIDEST_EDGE_LIST
    whole = indexed and all(len(fields) > 2 and fields[2].isdecimal() for fields in cells)
    path = whole and [fields[1] for fields in cells[:-1]] == numbered(len(cells))[1:]
    if whole and not path and len({fields[2] for fields in cells}) > 1:
        raise InputError(
            f"{name}: the first column counts the rows, as pandas' index does. If it is that, give "
            "--source 1 --target 2. If it holds nodes, give --source 0 --target 1."
        )


def _headless_names(rows: Sequence[Row], name: str, columns: Columns) -> list[str]:
    width = usual_width(rows)
    full = [row.fields for row in rows if len(row.fields) == width]
    if width < columns.least:
        raise InputError(
            f"{name}: {rows[0]} does not split into {columns.least} columns. "
            "Separate them with commas, tabs, semicolons or spaces, or give --delimiter."
        )
    filled = max((at + 1 for fields in full for at, field in enumerate(fields) if field), default=0)
    if filled > 2 and all(
        re.match(rf'"{at}".\d', row.text) for at, row in enumerate(rows, 1)
    ):  # R's row names
        return ["", *numbered(filled - 1)]
    return numbered(max(filled, columns.least))  # rows may end with a delimiter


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


def _gephi_direction(
    names: Sequence[str],
    rows: Sequence[Row],
    picks: dict[str, int],
    options: InputOptions,
    first: Layout | None,
) -> tuple[int | None, bool | None]:
    """The column `Type` of Gephi's edge tables, if it must be read, and the direction it declares."""
    at = next(
        (at for at, name in enumerate(names) if plain(name) == "type" and at not in picks.values()), None
    )
    kinds = {row.fields[at].lower() for row in rows if at is not None and at < len(row.fields)}
    if "source" not in picks or not kinds or not kinds <= {"directed", "undirected", "mutual"}:
        return None, None
    directed = first.directed if first else "directed" in kinds
    return at if options.directed in (None, directed or None) else None, directed
