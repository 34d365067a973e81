"""A table's Parquet files as a Dask DataFrame that reads only the columns and row groups that it needs.

`dask.dataframe.read_parquet` would not notice that the result was replaced, and would number the rows of each
part from 0. The expression here builds on Dask's own, which are not a public interface.
"""

import operator
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import accumulate
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from dask.dataframe.dask_expr import new_collection
from dask.dataframe.dask_expr._expr import EQ, GE, GT, LE, LT, And, Filter, Index, Literal, Or, Projection
from dask.dataframe.dask_expr._reductions import Len
from dask.dataframe.dask_expr.io.io import BlockwiseIO, PartitionsFiltered
from dask.task_spec import Task

from mesograph.io.results.tables import ParquetPart

COMPARISONS = {EQ: operator.eq, GE: operator.ge, GT: operator.gt, LE: operator.le, LT: operator.lt}


class Comparison(NamedTuple):
    column: str
    compare: Any
    value: float | str

    def columns(self) -> Iterator[str]:
        yield self.column

    def holds(self, frame: pd.DataFrame) -> Any:
        return self.compare(frame[self.column], self.value)

    def may_hold(self, statistics: dict[str, Any]) -> bool:
        known = statistics.get(self.column)
        if (
            known is None
            or not known.has_min_max
            or isinstance(known.min, str) != isinstance(self.value, str)
        ):
            return True
        if self.compare is operator.eq:
            return bool(known.min <= self.value <= known.max)
        return bool(self.compare(known.min, self.value) or self.compare(known.max, self.value))


class Junction(NamedTuple):
    join: Any  # `and_` or `or_`
    left: Any
    right: Any

    def columns(self) -> Iterator[str]:
        yield from (*self.left.columns(), *self.right.columns())

    def holds(self, frame: pd.DataFrame) -> Any:
        return self.join(self.left.holds(frame), self.right.holds(frame))

    def may_hold(self, statistics: dict[str, Any]) -> bool:
        return bool(self.join(self.left.may_hold(statistics), self.right.may_hold(statistics)))


Condition = Comparison | Junction


class StoredTable(PartitionsFiltered, BlockwiseIO):  # type: ignore[misc]
    _parameters: ClassVar = ["parts", "rows", "empty", "columns", "condition", "_partitions"]
    _defaults: ClassVar = {"condition": None, "_partitions": None}
    _absorb_projections = True

    @property
    def columns(self) -> list[str]:
        return list(self.operand("columns"))

    @cached_property
    def _meta(self) -> pd.DataFrame:
        return self.operand("empty")[self.columns]

    @cached_property
    def _starts(self) -> list[int]:
        return list(accumulate(self.rows, initial=0))

    def _divisions(self) -> tuple[None, ...]:
        return (None,) * (len(self.parts) + 1)

    def _filtered_task(self, name: Any, index: int) -> Task:
        read = partial(_read, self._starts[index], self._meta, self.condition)
        return Task(name, partial(self.parts[index].reading, read), _data_producer=True)

    def _simplify_up(self, parent: Any, dependents: Any) -> Any:
        if isinstance(parent, Len) and self.condition is None:
            return Literal(sum(self.rows[index] for index in self._partitions))
        if isinstance(parent, Index) and self.columns:
            return Index(self.substitute_parameters({"columns": []}))
        if isinstance(parent, Filter) and self._filter_passthrough_available(parent, dependents):
            condition = self._condition_of(parent.predicate)
            both = Junction(operator.and_, self.condition, condition) if self.condition else condition
            return self.substitute_parameters({"condition": both})
        return super()._simplify_up(parent, dependents)

    def _filter_passthrough_available(self, parent: Any, dependents: Any) -> bool:
        """Dask asks this too, and then lets the filter come here before it selects columns."""
        return parent.frame._name == self._name and self._condition_of(parent.predicate) is not None

    def _condition_of(self, predicate: Any) -> Condition | None:
        """None unless it only compares columns of these very rows with constants."""
        if isinstance(predicate, And | Or):
            left, right = self._condition_of(predicate.left), self._condition_of(predicate.right)
            join = operator.and_ if isinstance(predicate, And) else operator.or_
            return left and right and Junction(join, left, right)
        if type(predicate) not in COMPARISONS or not isinstance(predicate.left, Projection):
            return None
        table, value = predicate.left.frame, predicate.right
        same_rows = isinstance(table, StoredTable) and all(
            table.operand(name) == self.operand(name) for name in ("parts", "condition", "_partitions")
        )
        if not same_rows or predicate.left.ndim != 1 or not isinstance(value, int | float | str | np.number):
            return None
        return Comparison(predicate.left.columns[0], COMPARISONS[type(predicate)], value)  # type: ignore[arg-type]


def stored_frame(parts: Sequence[ParquetPart], rows: Sequence[int]) -> Any:
    """Parts of so many `rows` each. The index runs on across them."""
    empty = parts[0].reading(_empty_frame)
    return new_collection(StoredTable(list(parts), list(rows), empty, list(empty.columns)))


def _statistics(reader: Any) -> list[dict[str, Any]]:
    """For each row group, those of each column."""
    groups = map(reader.metadata.row_group, range(reader.num_row_groups))
    return [
        {column.path_in_schema: column.statistics for column in map(group.column, range(group.num_columns))}
        for group in groups
    ]


def _empty_frame(reader: Any) -> pd.DataFrame:
    """From the footer alone. In pandas, integers with a null among them are floats."""
    schema, groups = reader.schema_arrow, _statistics(reader)
    integers = [field.name for field in schema if pa.types.is_integer(field.type)]
    floats = {
        name: float for name in integers if any(each[name] and each[name].null_count for each in groups)
    }
    return schema.empty_table().to_pandas().astype(floats)


def _read(first_row: int, empty: pd.DataFrame, condition: Condition | None, reader: Any) -> pd.DataFrame:
    columns = list(dict.fromkeys([*empty.columns, *(condition.columns() if condition else ())]))
    frames = []
    for group, statistics in enumerate(_statistics(reader)):
        rows = pd.RangeIndex(first_row, first_row := first_row + reader.metadata.row_group(group).num_rows)
        if condition is None or condition.may_hold(statistics):
            frame = reader.read_row_group(group, columns).to_pandas() if columns else pd.DataFrame(index=rows)
            frame.index = rows
            frames.append(frame[condition.holds(frame)] if condition else frame)
    if not frames:
        return empty
    floats = {name: kind for name, kind in empty.dtypes.items() if kind.kind == "f"}
    return pd.concat(frames)[empty.columns].astype(floats)
