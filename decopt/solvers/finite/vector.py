"""The tableau's two inner loops, as explicit vector instructions.

Its lines are often a dozen cells long. There the compiler's own vector loop is never entered,
and its checks for overlap cost more than the arithmetic. Both functions take C-ordered float64
vectors of one length, a multiple of ``LANES``, and only kernels can call them.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 4
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_FUSED = ("contract",)


@intrinsic  # type: ignore[untyped-decorator]
def add_scaled(typing: Any, target: Any, source: Any, factor: Any, cancellation: Any) -> Any:
    """Do ``target += factor * source``. A cell that cancels to that share of its size becomes 0.

    That test needs no scale, and it leaves no rounding residue to be taken for a pivot later.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        (targets, sources), count = _chunks(context, builder, signature, values)
        scale, floor = _splat(builder, values[2]), _splat(builder, values[3])
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        size = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fabs.v{LANES}f64")
        with cgutils.for_range(builder, count) as loop:
            old = _load(builder, targets, loop.index)
            step = builder.fmul(scale, _load(builder, sources, loop.index), flags=_FUSED)
            new = builder.fadd(old, step, flags=_FUSED)
            least = builder.fmul(floor, builder.call(size, [old]))
            kept = builder.fcmp_ordered(">", builder.call(size, [new]), least)
            cells = builder.select(kept, new, _VECTOR([0.0] * LANES))
            builder.store(cells, builder.gep(targets, [loop.index]), align=8)

    return types.void(target, source, types.float64, types.float64), build


@intrinsic  # type: ignore[untyped-decorator]
def dot(typing: Any, first: Any, second: Any) -> Any:
    """Return ``first . second``."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arrays, count = _chunks(context, builder, signature, values)
        sums = cgutils.alloca_once_value(builder, _VECTOR([0.0] * LANES))
        with cgutils.for_range(builder, count) as loop:
            terms = builder.fmul(*(_load(builder, a, loop.index) for a in arrays), flags=_FUSED)
            builder.store(builder.fadd(builder.load(sums), terms, flags=_FUSED), sums)
        lanes = [builder.extract_element(builder.load(sums), _lane(k)) for k in range(LANES)]
        return builder.fadd(builder.fadd(*lanes[:2]), builder.fadd(*lanes[2:]))

    return types.float64(first, second), build


def _chunks(context: Any, builder: Any, signature: Any, values: Any) -> tuple[list[Any], Any]:
    """Return the first two arguments as pointers to vectors, and how many vectors each has."""
    arrays = [context.make_array(signature.args[k])(context, builder, values[k]) for k in (0, 1)]
    count = builder.udiv(arrays[0].nitems, arrays[0].nitems.type(LANES))
    return [builder.bitcast(array.data, _VECTOR.as_pointer()) for array in arrays], count


def _load(builder: Any, vectors: Any, index: Any) -> Any:
    return builder.load(builder.gep(vectors, [index]), align=8)


def _splat(builder: Any, scalar: Any) -> Any:
    vector = _VECTOR([0.0] * LANES)
    for k in range(LANES):
        vector = builder.insert_element(vector, scalar, _lane(k))
    return vector


def _lane(index: int) -> Any:
    return ir.IntType(32)(index)
