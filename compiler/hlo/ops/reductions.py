"""Ops that apply a scalar computation across elements."""

from collections.abc import Sequence

from compiler.hlo.attributes import BOOL, COMPUTATION, INT, INTS, WINDOW, Window
from compiler.hlo.ir import Computation, Instruction
from compiler.hlo.ops.table import (
    Attr,
    Family,
    declare,
    require,
    require_axes,
    require_rank,
    require_same_dims,
    require_signature,
    scalars,
)
from compiler.hlo.shape import Dims, Shape, one_or_tuple, other_axes, pick, tuple_shape
from compiler.hlo.types import PRED, S32, Kind

APPLIES = Family.REDUCTION
TO_APPLY = Attr("to_apply", COMPUTATION)
AXES = Attr("dimensions", INTS, axes_of=0)
WINDOWS = Attr("window", WINDOW, (), per_axis=True)
COMMUTATIVE = frozenset(("add", "multiply", "maximum", "minimum", "and", "or", "xor"))


def combining_op(reducer: Computation) -> str | None:
    """The opcode, if the reducer is one associative, commutative op on its two parameters."""
    root = reducer.root
    if root.opcode in COMMUTATIVE and set(root.operands) == set(reducer.parameters):
        return root.opcode
    return None


def window_positions(window: Sequence[Window], dims: Dims) -> Dims:
    require_rank(window, len(dims), "window")
    for w in window:
        positive = min(w.size, w.stride, w.base_dilation, w.dilation) > 0
        require(positive, "window sizes, strides and dilations must be positive")
    return tuple(w.positions(size) for w, size in zip(window, dims, strict=True))


def _reduced_arrays(i: Instruction) -> Sequence[Instruction]:
    count = len(i.operands) // 2
    require(count and len(i.operands) % 2 == 0, "needs n arrays and n initial values")
    arrays, wanted = i.operands[:count], scalars(i.operands[:count])
    require_same_dims(arrays)
    given = [init.shape for init in i.operands[count:]]
    require(given == wanted, "initial values must be {}, got {}", wanted, given)
    require_signature(i.attrs["to_apply"], wanted * 2, one_or_tuple(wanted))
    return arrays


@declare("reduce", APPLIES, None, AXES, TO_APPLY)
def _reduce(i: Instruction) -> Shape:
    arrays, axes = _reduced_arrays(i), i.attrs["dimensions"]
    source = arrays[0].shape
    require_axes(axes, source.rank, "dimensions")
    dims = pick(source.dims, other_axes(source.rank, axes))
    return one_or_tuple(Shape(array.type, dims) for array in arrays)


@declare("reduce-window", APPLIES, None, WINDOWS, TO_APPLY)
def _reduce_window(i: Instruction) -> Shape:
    arrays = _reduced_arrays(i)
    dims = window_positions(i.attrs["window"], arrays[0].dims)
    return one_or_tuple(Shape(array.type, dims) for array in arrays)


@declare(
    "select-and-scatter",
    APPLIES,
    3,
    WINDOWS,
    Attr("select", COMPUTATION),
    Attr("scatter", COMPUTATION),
)
def _select_and_scatter(i: Instruction) -> Shape:
    operand, source, init = (operand.shape for operand in i.operands)
    scalar, window = Shape(operand.type), i.attrs["window"]
    wanted = operand.with_dims(window_positions(window, operand.dims))
    require(all(w.base_dilation == w.dilation == 1 for w in window), "the window cannot dilate")
    require(source == wanted, "the source must be {}, got {}", wanted, source)
    require(init == scalar, "the initial value must be {}, got {}", scalar, init)
    require_signature(i.attrs["select"], [scalar] * 2, Shape(PRED))
    require_signature(i.attrs["scatter"], [scalar] * 2, scalar)
    return operand


@declare("map", APPLIES, None, Attr("dimensions", INTS, (), axes_of=0), TO_APPLY)
def _map(i: Instruction) -> Shape:
    require_same_dims(i.operands)
    result = require_signature(i.attrs["to_apply"], scalars(i.operands))
    require(result.is_array and not result.dims, "to_apply must return a scalar, got {}", result)
    return result.with_dims(i.operands[0].dims)


@declare("sort", APPLIES, None, AXES, Attr("is_stable", BOOL, False), TO_APPLY)
def _sort(i: Instruction) -> Shape:
    require_same_dims(i.operands)
    require_rank(i.attrs["dimensions"], 1, "dimensions")
    require_axes(i.attrs["dimensions"], i.operands[0].shape.rank, "dimensions")
    pairs = [scalar for scalar in scalars(i.operands) for _ in range(2)]
    require_signature(i.attrs["to_apply"], pairs, Shape(PRED))
    return one_or_tuple(operand.shape for operand in i.operands)


@declare("topk", APPLIES, 1, Attr("k", INT), Attr("largest", BOOL, True), kinds=Kind.ORDERED)
def _topk(i: Instruction) -> Shape:
    source, k = i.operands[0].shape, i.attrs["k"]
    require(source.rank and 0 <= k <= source.dims[-1], "cannot take k={} from {}", k, source)
    dims = (*source.dims[:-1], k)
    return tuple_shape([Shape(source.type, dims), Shape(S32, dims)])
