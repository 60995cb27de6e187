"""Several doubles that are added and multiplied at once, as a Numba type.

LLVM cannot vectorize a loop over a handful of components whose count is known only at run time. With
explicit lanes, one compiled kernel is fast at every rank. LLVM lowers them to whatever the CPU has.
Offsets count doubles from the start of a C-contiguous array, and are not checked.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.extending import models, overload, register_model

LANES = 4
WIDE_LANES = 16  # four registers, so that a running sum need not wait for its last addition
intrinsic: Any = extending.intrinsic  # its stubs count the typing context as an argument
_LANE = ir.IntType(32)


class _LanesType(types.Type):
    def __init__(self, count: int) -> None:
        self.vector = ir.VectorType(ir.DoubleType(), count)
        super().__init__(name=f"Lanes{count}")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, numba_type.vector)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, lanes: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), lanes.vector.as_pointer())


def _makers(count: int) -> tuple[Any, Any]:
    lanes = _LanesType(count)

    @intrinsic
    def load(_: Any, array: Any, offset: Any) -> Any:
        """Read the lanes that start at ``offset``."""

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            address = _address(context, builder, signature, arguments, lanes)
            return builder.load(address, align=8)

        return lanes(array, types.intp), generate

    @intrinsic
    def spread(_: Any, number: Any) -> Any:
        """Put one number in every lane."""

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            first = builder.insert_element(lanes.vector(None), arguments[0], _LANE(0))
            return builder.shuffle_vector(first, first, ir.VectorType(_LANE, count)(None))

        return lanes(types.float64), generate

    return load, spread


load, spread = _makers(LANES)
load_wide, spread_wide = _makers(WIDE_LANES)


@intrinsic
def store(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """Write the lanes that start at ``offset``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments, lanes), align=8)

    return types.void(array, types.intp, lanes), generate


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """Add up four lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b, c, d = (builder.extract_element(arguments[0], _LANE(lane)) for lane in range(LANES))
        return builder.fadd(builder.fadd(a, c), builder.fadd(b, d))

    return types.float64(_LanesType(LANES)), generate


def _define(operation: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=["contract"])

        return left(left, right), generate

    @overload(operation)
    def dispatch(left, right):  # type: ignore[no-untyped-def]  # Numba wants it to match the lambda
        suits = isinstance(left, _LanesType) and left == right
        return (lambda left, right: apply(left, right)) if suits else None


_define(operator.add, "fadd")
_define(operator.mul, "fmul")
