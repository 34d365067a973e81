"""A row of numbers as one processor register. Numba does not keep such sums in registers unaided.

A column's sums come out the same, bit for bit, however many columns are beside it.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model
from numpy.typing import NDArray

WIDTH = 8  # vectors that are multiplied at once
RUN = 256  # the most terms that are added in single precision before they join a total

Register = Any
type Width = tuple[int, ...]  # only its length counts, which Numba knows when it compiles

WHOLE: Width = (0,) * WIDTH


def width_of(array: NDArray[Any]) -> Width:
    return WHOLE[: array.shape[1]]


class _RegisterType(numba.types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"{width} x {dtype}")


class _RegisterModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, register: _RegisterType) -> None:
        number = manager.lookup(register.dtype).get_value_type()
        super().__init__(manager, register, ir.VectorType(number, register.width))


register_model(_RegisterType)(_RegisterModel)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, width: int) -> Any:
    array, row = signature.args[:2]
    data = context.make_array(array)(context, builder, arguments[0]).data
    rows = builder.bitcast(data, context.get_value_type(_RegisterType(array.dtype, width)).as_pointer())
    return builder.gep(rows, [context.cast(builder, arguments[1], row, numba.intp)])


def _load(_typing: Any, array: Any, row: Any, width: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, len(width)), align=1)

    register = _RegisterType(array.dtype, len(width))
    return (register(array, row, width), generate) if array.layout == "C" else None


def _store(_typing: Any, array: Any, row: Any, register: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments, register.width), align=1)
        return context.get_dummy_value()

    return (numba.void(array, row, register), generate) if array.layout == "C" else None


def _add_into(_typing: Any, array: Any, row: Any, register: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, register.width)
        total, term = builder.load(address, align=1), arguments[2]
        term = term if term.type == total.type else builder.fpext(term, total.type)
        builder.store(builder.fadd(total, term), address, align=1)
        return context.get_dummy_value()

    return (numba.void(array, row, register), generate) if array.layout == "C" else None


def _zeros(_typing: Any, array: Any, width: Any) -> Any:
    def generate(context: Any, _builder: Any, signature: Any, _arguments: Any) -> Any:
        return ir.Constant(context.get_value_type(signature.return_type), None)

    return _RegisterType(array.dtype, len(width))(array, width), generate


def _add_product(_typing: Any, total: Any, factor: Any, register: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        start, left, right = arguments
        if factor != register:
            word = ir.IntType(32)
            number = context.cast(builder, left, factor, register.dtype)
            left = builder.insert_element(ir.Constant(right.type, None), number, word(0))
            left = builder.shuffle_vector(left, left, ir.Constant(ir.VectorType(word, register.width), None))
        name = f"llvm.fmuladd.v{register.width}f{register.dtype.bitwidth}"
        shape = ir.FunctionType(right.type, [right.type] * 3)
        return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), [left, right, start])

    return total(total, factor, register), generate


# Arrays are contiguous, and as wide as the register: 1, 2, 4 or 8 columns. Nothing checks the row's bounds.
load: Callable[[NDArray[Any], Any, Width], Register] = intrinsic(_load)
store: Callable[[NDArray[Any], Any, Register], None] = intrinsic(_store)
add_into: Callable[[NDArray[Any], Any, Register], None] = intrinsic(_add_into)  # an array of float64
zeros: Callable[[NDArray[Any], Width], Register] = intrinsic(_zeros)  # of the array's precision
# total + factor * register, where the factor is a number or a register
add_product: Callable[[Register, Any, Register], Register] = intrinsic(_add_product)
