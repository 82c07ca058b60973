"""Ops whose meaning `compiler.hlo.definitions` gives in terms of simpler ops."""

from dataclasses import replace

from compiler.hlo.attributes import INTS, choice
from compiler.hlo.ir import Instruction
from compiler.hlo.ops.elementwise import DIRECTIONS
from compiler.hlo.ops.linalg import DOT_DIMENSIONS
from compiler.hlo.ops.table import (
    OPS,
    Attr,
    Family,
    declare,
    require,
    require_axes,
    require_rank,
    require_same_dims,
)
from compiler.hlo.shape import Shape, other_axes, tuple_shape
from compiler.hlo.types import PRED, TOKEN, U64, Kind

COMPOSITE = Family.COMPOSITE


def _require_kinds(i: Instruction, *kinds: Kind) -> None:
    for operand, wanted in zip(i.operands, kinds, strict=True):
        require(operand.type.kind in wanted, "is not defined on {}", operand.shape)


@declare("domain", COMPOSITE, 1)
@declare("add-dependency", COMPOSITE, 2)
def _first(i: Instruction) -> Shape:
    return i.operands[0].shape


@declare("after-all", Family.CONTROL, None)
def _after_all(_: Instruction) -> Shape:
    return Shape(TOKEN)


@declare("weak-compare", COMPOSITE, 2, Attr("direction", choice(*DIRECTIONS)), Attr("order", choice("WEAK")))
def _weak_compare(i: Instruction) -> Shape:
    """Written as a compare with `order=WEAK`: all NaNs are equal, and above every number."""
    _require_kinds(i, Kind.FLOAT, Kind.FLOAT)
    x, y = (operand.shape for operand in i.operands)
    require(x == y, "operands must have one shape, got {} and {}", x, y)
    return x.with_type(PRED)


@declare(
    "shuffle",
    COMPOSITE,
    1,
    Attr("dimensions", INTS, axes_of=0),
    Attr("mode", choice("rotate")),
    Attr("shifts", INTS),
)
def _shuffle(i: Instruction) -> Shape:
    _require_kinds(i, Kind.ANY)
    require_axes(i.attrs["dimensions"], i.operands[0].shape.rank, "dimensions")
    require_rank(i.attrs["shifts"], len(i.attrs["dimensions"]), "shifts")
    return i.operands[0].shape


@declare("stochastic-convert", COMPOSITE, 2)
def _stochastic_convert(i: Instruction) -> Shape:
    _require_kinds(i, Kind.FLOAT, Kind.UNSIGNED)
    require_same_dims(i.operands)
    x, random = i.operands
    require(x.type.bits == random.type.bits >= 16, "{} needs as many random bits, 16 or more", x.type)
    require(i.type.is_signed, "only signed integers have a defined rounding, got {}", i.type)
    return x.shape.with_type(i.type)


@declare(
    "rng-bit-generator", COMPOSITE, 1, Attr("algorithm", choice("rng_default", "rng_three_fry", "rng_philox"))
)
def _rng_bit_generator(i: Instruction) -> Shape:
    state, lengths = i.operands[0].shape, (2,) if i.attrs["algorithm"] == "rng_three_fry" else (2, 3)
    states = [Shape(U64, (length,)) for length in lengths]
    require(state in states, "the state must be one of {}, got {}", states, state)
    require(len(i.shape.elements) == 2, "the result must be the new state and the bits, got {}", i.shape)
    bits = i.shape.elements[1]
    require(bits.type.kind is Kind.UNSIGNED, "the bits must be unsigned integers, got {}", bits)
    return tuple_shape([state, bits])


def as_dot(i: Instruction, lhs: Instruction, rhs: Instruction) -> Instruction:
    """A plain dot with the dimension numbers and the result type of `i`."""
    dot = Instruction("dot", i.shape, (lhs, rhs), {attr.name: i.attrs[attr.name] for attr in DOT_DIMENSIONS})
    return replace(dot, shape=OPS["dot"].rule(dot), annotations=i.annotations)


@declare("dot-general", COMPOSITE, 2, *DOT_DIMENSIONS)
def _dot_general(i: Instruction) -> Shape:
    _require_kinds(i, Kind.ANY, Kind.ANY)
    return as_dot(i, *i.operands).shape


@declare("scaled-dot", COMPOSITE, 4, *DOT_DIMENSIONS)
def _scaled_dot(i: Instruction) -> Shape:
    """The last two operands hold a scale for each block of the first two."""
    _require_kinds(i, *[Kind.FLOAT] * 4)
    for x, scale in zip(i.operands[:2], i.operands[2:], strict=True):
        blocks = zip(x.dims, scale.dims, strict=False)
        fits = scale.shape.rank in (0, x.shape.rank) and all(n and size % n == 0 for size, n in blocks)
        require(fits, "{} is not a scale for blocks of {}", scale.shape, x.shape)
    return as_dot(i, *i.operands[:2]).shape


@declare(
    "ragged-dot",
    COMPOSITE,
    3,
    *DOT_DIMENSIONS,
    Attr("lhs_ragged_dims", INTS, axes_of=0),
    Attr("rhs_group_dims", INTS, (), axes_of=1),
)
def _ragged_dot(i: Instruction) -> Shape:
    """The last operand has the sizes of consecutive groups along one axis of the first.

    Groups of rows each meet their own matrix. Groups of a contracting axis each give their own result.
    """
    _require_kinds(i, Kind.ANY, Kind.ANY, Kind.INTEGER)
    (lhs, rhs, sizes), ragged, groups = i.operands, i.attrs["lhs_ragged_dims"], i.attrs["rhs_group_dims"]
    require_rank(sizes.dims, 1, "the shape of the group sizes")
    require_rank(ragged, 1, "lhs_ragged_dims")
    require_axes(ragged, lhs.shape.rank, "lhs_ragged_dims")
    require(not i.attrs["lhs_batch_dims"], "cannot have batch dimensions")
    plain = as_dot(i, lhs, rhs).shape
    if ragged[0] in i.attrs["lhs_contracting_dims"]:
        require_rank(groups, 0, "rhs_group_dims")
        return plain.with_dims((*sizes.dims, *plain.dims))
    free = other_axes(rhs.shape.rank, i.attrs["rhs_contracting_dims"])
    fits = len(groups) == 1 and groups[0] in free and rhs.dims[groups[0]] == sizes.dims[0]
    require(fits, "rhs_group_dims must name a free axis of size {}", sizes.dims[0])
    place = plain.rank - len(free) + free.index(groups[0])
    return plain.with_dims(plain.dims[:place] + plain.dims[place + 1 :])
