"""Dask arrays of sparse row blocks, on which an operation gives NumPy's answer or raises.

Neither of SciPy's types does that under Dask: with `csr_matrix` blocks `*` and `**` are matrix products,
and with `csr_array` blocks `dot` is elementwise.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import dask.array as da
import numpy as np
import scipy.sparse as sp
from dask.array.dispatch import concatenate_lookup, tensordot_lookup

from mesograph.distributed_algos.arrays import Counts
from mesograph.distributed_algos.graph.blocks import spans
from mesograph.engine.collections import chunk_tasks
from mesograph.engine.runner import Held

ToCsr = Callable[[Any], tuple[Any, ...]]

OPERATORS: dict[Any, Callable[[Any, Any], Any]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.matmul: operator.matmul,
}


def _kept_in_class(name: str) -> Callable[..., Any]:
    def method(block: SparseBlock, *arguments: Any, **options: Any) -> Any:
        return _as_block(getattr(sp.csr_array(block), name)(*arguments, **options))

    return method


def _as_block(result: Any) -> Any:
    if not sp.issparse(result):
        return result
    return SparseBlock(result) if result.ndim == 2 else result.toarray()


class SparseBlock(sp.csr_array):  # type: ignore[misc]
    """A `csr_array` whose results are blocks too, so that Dask goes on using the functions below."""

    __array_priority__ = 20.0

    __add__, __radd__, __sub__, __rsub__ = map(_kept_in_class, ("__add__", "__radd__", "__sub__", "__rsub__"))
    __mul__, __rmul__, __pow__ = map(_kept_in_class, ("__mul__", "__rmul__", "__pow__"))
    __matmul__, __rmatmul__, __getitem__ = map(_kept_in_class, ("__matmul__", "__rmatmul__", "__getitem__"))

    def __truediv__(self, divisor: Any) -> Any:
        if sp.issparse(divisor) or not np.all(divisor):
            raise ZeroDivisionError("Dividing a sparse block by zero would fill it with NaN.")
        return _as_block(sp.csr_array(self) / divisor)

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError(
            "This would make a sparse block dense. If it fits, call its `toarray()` first."
        )

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            return NotImplemented
        if ufunc in OPERATORS:
            plain = [sp.csr_array(operand) if sp.issparse(operand) else operand for operand in operands]
            return (
                operands[0] / operands[1]
                if ufunc is np.divide and operands[0] is self
                else _as_block(OPERATORS[ufunc](*plain))
            )
        with np.errstate(all="ignore"):
            if ufunc.nin != 1 or ufunc.nout != 1 or ufunc(self.dtype.type(0)) != 0:
                return NotImplemented
        return SparseBlock((ufunc(self.data), self.indices, self.indptr), self.shape)

    def reshape(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError("Sparse blocks cannot be reshaped.")

    def transpose(self, axes: Any = None, copy: bool = False) -> Any:
        return self if axes is not None and tuple(axes) == (0, 1) else _as_block(sp.csr_array(self).T)

    def astype(self, dtype: Any, *arguments: Any, **options: Any) -> Any:
        return _as_block(sp.csr_array(self).astype(dtype))

    def sum(self, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False) -> Any:
        axes = tuple(np.atleast_1d((0, 1) if axis is None else axis) % 2)
        total = sp.csr_array(self).sum(None if len(axes) == 2 else int(axes[0]), dtype, out)
        return np.expand_dims(total, axes) if keepdims else total


def _tensordot(left: Any, right: Any, axes: Any) -> Any:
    (left_axis,), (right_axis,) = axes
    if left.ndim > 2 or right.ndim > 2:
        raise ValueError("A sparse block multiplies only vectors and matrices.")
    return (left if left_axis % 2 else left.T) @ (right.T if right_axis % 2 else right)


def _concatenate(blocks: Sequence[Any], axis: int = 0) -> Any:
    return SparseBlock((sp.hstack if axis % 2 else sp.vstack)([sp.csr_array(block) for block in blocks]))


tensordot_lookup.register(SparseBlock, _tensordot)
concatenate_lookup.register(SparseBlock, _concatenate)


def sparse_row_blocks(blocks: Sequence[Held[Any]], bounds: Counts, columns: int, to_csr: ToCsr) -> Any:
    """A matrix with a chunk for each block. `to_csr` turns a block into `(data, indices, indptr)`."""
    heights = tuple(span.stop - span.start for span in spans(bounds))
    name, tasks = chunk_tasks(
        "matrix", [partial(_load, to_csr, (rows, columns)) for rows in heights], blocks, 0
    )
    return da.Array(tasks, name, (heights, (columns,)), meta=SparseBlock((0, 0), dtype=np.float64))


def _load(to_csr: ToCsr, shape: tuple[int, int], block: Any) -> SparseBlock:
    matrix = SparseBlock(to_csr(block), shape, np.float64, copy=True)
    matrix.eliminate_zeros()
    return matrix
