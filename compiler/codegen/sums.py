"""Elements of the ops that fold many values into one. All fold first to last."""

from collections.abc import Callable, Sequence
from functools import partial

from compiler.codegen import idioms
from compiler.codegen.arithmetic import arithmetic
from compiler.codegen.conversion import convert
from compiler.codegen.elements import Element, Elements, rule
from compiler.codegen.function import Function
from compiler.codegen.index import SCALAR, Coordinate, Index, Truth
from compiler.codegen.loops import State
from compiler.codegen.movement import guarded, unpadded
from compiler.codegen.values import Value, register_type
from compiler.hlo.attributes import Window
from compiler.hlo.ir import Instruction
from compiler.hlo.ops.linalg import accumulator_type, dot_axes
from compiler.hlo.shape import Dims, inverse, other_axes, pick
from compiler.hlo.types import PRED, ElementType

Place = Sequence[Coordinate]
# By the reducer's opcode, the ends of the names of llvm.vector.reduce. A `?` stands for s or u.
_ON_INTEGERS = {"add": "add", "multiply": "mul", "maximum": "?max", "minimum": "?min"}
_ON_INTEGERS |= {name: name for name in ("and", "or", "xor")}
_ON_PREDICATES = {**_ON_INTEGERS, "add": "or"}
_ON_FLOATS = {"add": "fadd", "multiply": "fmul"}  # without `reassoc`, these fold first to last


def _placed(values: Place, axes: Dims) -> list[Coordinate]:
    """Coordinates that are listed in the order of `axes`, in the array's own order."""
    return [values[k] for k in inverse(axes)]


def _fold(e: Elements, i: Instruction, dims: Dims, read: Callable[[Place], list[Value]]) -> Element:
    inits = [e.at(init, SCALAR) for init in i.operands[len(i.operands) // 2 :]]
    totals = e.loops.nest(dims, lambda at, so_far: e.apply(i.attrs["to_apply"], [*so_far, *read(at)]), inits)
    return tuple(totals) if i.shape.is_tuple else totals[0]


def _vector_reduction(i: Instruction) -> str:
    """The intrinsic that does what the reducer does, if there is one."""
    reducer = i.attrs["to_apply"]
    if i.shape.is_tuple or set(reducer.root.operands) != set(reducer.parameters) or i.type.is_narrow_float:
        return ""
    table = _ON_FLOATS if i.type.is_float else _ON_PREDICATES if i.type is PRED else _ON_INTEGERS
    name = "" if i.type.is_complex else table.get(reducer.root.opcode, "")
    return name.replace("?", "s" if i.type.is_signed else "u")


def _folded_in(f: Function, name: str, opcode: str, type_: ElementType, total: Value, row: Value) -> Value:
    start = [total] if type_.is_float else []
    callee = f"{row.scalar} @llvm.vector.reduce.{name}.{row.suffix}"
    f.unit.declare(f"declare {callee}({', '.join(x.type for x in (*start, row))})")
    folded = f.pure(row.scalar, f"call {callee}({', '.join(map(str, (*start, row)))})")
    return folded if start else arithmetic(f, opcode, type_, total, folded)


def _reduce_by_vectors(e: Elements, i: Instruction, name: str, outer: Place, order: Dims) -> Value:
    """The last axis is reduced. Each row goes a vector at a time, and what is left of it one by one."""
    x, opcode, loops = i.operands[0], i.attrs["to_apply"].root.opcode, e.loops
    *rows, length = pick(x.dims, order[len(outer) :])
    lanes = min(length, e.f.style.vector_lanes if e.f.style.vector_lanes > 1 else 8)

    def fold_row(row: Place, state: State) -> State:
        def vector(at: Place, so_far: State) -> State:
            place = _placed((*outer, *row, loops.scale(at[0], lanes)), order)
            return [
                _folded_in(
                    e.f, name, opcode, i.type, so_far[0], e.at(x, Index(x.dims, tuple(place), None, lanes))
                )
            ]

        def scalar(at: Place, so_far: State) -> State:
            place = _placed((*outer, *row, loops.add(at[0], length - length % lanes)), order)
            return [arithmetic(e.f, opcode, i.type, so_far[0], e.of(x, place))]

        return loops.nest([length % lanes], scalar, loops.nest([length // lanes], vector, state))

    return loops.nest(rows, fold_row, [e.at(i.operands[1], SCALAR)])[0]


@rule("reduce")
def _reduce(e: Elements, i: Instruction, index: Index) -> Element:
    arrays, axes = i.operands[: len(i.operands) // 2], tuple(sorted(i.attrs["dimensions"]))
    order, outer = other_axes(arrays[0].shape.rank, axes) + axes, e.loops.coordinates(index)
    has_rows = arrays[0].shape.rank - 1 in axes and arrays[0].dims[-1] > 1
    if idioms.REDUCTIONS in e.f.style.idioms and has_rows and (name := _vector_reduction(i)):
        return _reduce_by_vectors(e, i, name, outer, order)

    def read(inner: Place) -> list[Value]:
        return [e.of(x, _placed((*outer, *inner), order)) for x in arrays]

    return _fold(e, i, pick(arrays[0].dims, axes), read)


def window_place(
    e: Elements, window: Sequence[Window], position: Place, within: Place, dims: Dims
) -> tuple[Truth, list[Coordinate]]:
    padded = [
        e.loops.add(e.loops.scale(p, w.stride), e.loops.scale(k, w.dilation))
        for w, p, k in zip(window, position, within, strict=True)
    ]
    return unpadded(e, padded, [w.padding for w in window], dims)


@rule("reduce-window")
def _reduce_window(e: Elements, i: Instruction, index: Index) -> Element:
    count, window, position = len(i.operands) // 2, i.attrs["window"], e.loops.coordinates(index)

    def read(within: Place) -> list[Value]:
        inside, at = window_place(e, window, position, within, i.operands[0].dims)
        pairs = zip(i.operands[:count], i.operands[count:], strict=True)
        return [guarded(e, inside, x, at, partial(e.at, init, SCALAR)) for x, init in pairs]

    return _fold(e, i, tuple(w.size for w in window), read)


def _zero(scalar: str) -> Value:
    return Value(scalar, "zeroinitializer")


def _factor(e: Elements, i: Instruction, x: Instruction, at: Place) -> Value:
    return convert(e.f, e.of(x, at), x.type, accumulator_type(i))


def _sum_products(
    e: Elements, i: Instruction, dims: Dims, factors: Callable[[Place], Sequence[Value]]
) -> Value:
    """`factors` gives values of the accumulator's type."""
    f, type_ = e.f, accumulator_type(i)

    def step(at: Place, so_far: State) -> State:
        product = arithmetic(f, "multiply", type_, *factors(at))
        return [arithmetic(f, "add", type_, so_far[0], product)]

    (total,) = e.loops.nest(dims, step, [_zero(register_type(type_))])
    return convert(f, total, type_, i.type)


@rule("dot")
def _dot(e: Elements, i: Instruction, index: Index) -> Element:
    lhs, rhs = dot_axes(i, 0), dot_axes(i, 1)
    at, batch = e.loops.coordinates(index), len(lhs[0])
    outer = at[: batch + len(lhs[1])], at[:batch] + at[batch + len(lhs[1]) :]

    def factors(inner: Place) -> list[Value]:
        sides = zip(i.operands, outer, (lhs, rhs), strict=True)
        return [_factor(e, i, x, _placed((*known, *inner), sum(axes, ()))) for x, known, axes in sides]

    return _sum_products(e, i, pick(i.operands[0].dims, lhs[2]), factors)


@rule("convolution")
def _convolution(e: Elements, i: Instruction, index: Index) -> Element:
    (lhs, rhs), labels, window, loops = i.operands, i.attrs["dim_labels"], i.attrs["window"], e.loops
    batch, output, *position = (loops.coordinates(index)[axis] for axis in labels.output)
    outputs, inputs, *taps = pick(rhs.dims, labels.kernel)
    first_feature: Coordinate = 0
    if (groups := i.attrs["feature_group_count"]) > 1:
        first_feature = loops.scale(loops.divide(output, outputs // groups), inputs)
    if (groups := i.attrs["batch_group_count"]) > 1:
        group = loops.divide(output, outputs // groups)
        batch = loops.add(loops.scale(group, i.dims[labels.output[0]]), batch)

    def factors(inner: Place) -> list[Value]:
        *within, feature = inner
        inside, at = window_place(e, window, position, within, pick(lhs.dims, labels.input[2:]))
        place = _placed((batch, loops.add(first_feature, feature), *at), labels.input)
        tap = [
            loops.subtract(w.size - 1, k) if w.reversed else k for w, k in zip(window, within, strict=True)
        ]
        type_ = accumulator_type(i)  # which has a zero to pad with, as not every operand's type does
        value = guarded(e, inside, lhs, place, partial(_zero, register_type(type_)), type_)
        return [value, _factor(e, i, rhs, _placed((output, feature, *tap), labels.kernel))]

    return _sum_products(e, i, (*taps, inputs), factors)
