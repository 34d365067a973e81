"""How kernels are compiled, and the few primitives that they share."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from mesograph.distributed_algos.kernel_cache import CachedKernel


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use, without the GIL: the runner brings the threads."""
    if numba.config.DISABLE_JIT:
        return function
    options = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    return cast(Function, CachedKernel(function, targetoptions=options))


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a small helper that only kernels call. LLVM inlines it."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    return cast(Function, numba.njit(error_model="numpy", **options)(function))


@inline
def weight_at(weights: NDArray[Any], entry: int) -> float:
    """An empty array of weights stands for all ones."""
    return float(weights[np.uint64(entry)]) if len(weights) else 1.0


@inline
def scramble(value: int, seed: int) -> int:
    """A 63-bit hash (SplitMix64's finaliser): randomness that does not depend on who computes it."""
    mixed = np.uint64(value) + np.uint64(seed) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((mixed ^ (mixed >> np.uint64(31))) >> np.uint64(1))  # type: ignore[return-value]


def _prefetch(_typing: Any, array: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = context.make_array(array)(context, builder, arguments[0])
        index = context.cast(builder, arguments[1], row, numba.intp)
        offset = builder.mul(index, builder.extract_value(view.strides, 0))
        address = builder.gep(builder.bitcast(view.data, cgutils.voidptr_t), [offset])
        word = ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], shape)
        builder.call(hint, [address, word(0), word(3), word(1)])
        return context.get_dummy_value()

    return numba.void(array, row), generate


# Asks the processor to start loading `array[row]`. Graph kernels mostly wait on such scattered reads.
prefetch: Callable[[NDArray[Any], Any], None] = intrinsic(_prefetch)


@inline
def prefetch_ahead(values: NDArray[Any], indices: NDArray[Any], entry: int) -> None:
    """While a loop runs through `indices`, start loading the value that it will soon look up."""
    prefetch(values, indices[np.uint64(min(entry + 48, len(indices) - 1))])
