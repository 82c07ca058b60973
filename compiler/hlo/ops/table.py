"""What a declaration of an op holds, and the checks that shape rules share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from compiler.errors import InvalidHloError
from compiler.hlo.attributes import Codec
from compiler.hlo.ir import Computation, Instruction
from compiler.hlo.shape import Shape, tuple_shape
from compiler.hlo.types import Kind

# Gives the result's shape, or raises InvalidHloError. Where the operands and attributes leave it open
# (reshape, convert), the rule reads the instruction's own shape.
ShapeRule = Callable[[Instruction], Shape]

REQUIRED: Any = object()
RESULT = -1


class Family(Enum):
    SOURCE = auto()  # no operands
    ELEMENTWISE = auto()
    MOVEMENT = auto()  # results are copies of operands' elements, at fixed places
    INDEXING = auto()  # likewise, at places that an operand chooses
    REDUCTION = auto()  # applies a scalar computation
    LINALG = auto()
    CONTROL = auto()  # tuples, calls, loops and branches
    DYNAMIC = auto()  # reads or sets the sizes of dynamic dimensions
    COMPOSITE = auto()  # defined in terms of other ops
    COLLECTIVE = auto()  # needs several devices
    OPAQUE = auto()  # its shape is taken as written


@dataclass(frozen=True)
class Attr:
    name: str
    codec: Codec
    default: Any = REQUIRED
    axes_of: int | None = None  # the value names axes of this operand, or of the RESULT
    per_axis: bool = False  # the value has an entry for each axis of the first operand


@dataclass(frozen=True)
class Op:
    name: str
    family: Family
    arity: int | None  # None for any number of operands
    attrs: Mapping[str, Attr]
    rule: ShapeRule
    kinds: Kind = Kind.ANY  # the element types that the first operand may have
    library: bool = False  # a function that implementations approximate


OPS: dict[str, Op] = {}


def declare(
    names: str,
    family: Family,
    arity: int | None,
    *attrs: Attr,
    kinds: Kind = Kind.ANY,
    library: bool = False,
) -> Callable[[ShapeRule], ShapeRule]:
    """Declare the ops in the space-separated `names`, with the decorated shape rule."""

    def register(rule: ShapeRule) -> ShapeRule:
        for name in names.split():
            by_name = {attr.name: attr for attr in attrs}
            OPS[name] = Op(name, family, arity, by_name, rule, kinds, library)
        return rule

    return register


def require(condition: object, rule: str, *values: object) -> None:
    """`rule` has a {} for each value, filled in only on failure."""
    if not condition:
        raise InvalidHloError(rule.format(*map(_show, values)))


def _show(value: object) -> str:
    if isinstance(value, tuple | list):
        return "{" + ", ".join(map(_show, value)) + "}"
    return str(value)


def require_axes(axes: Sequence[int], rank: int, what: str) -> None:
    valid = len(set(axes)) == len(axes) and all(0 <= axis < rank for axis in axes)
    require(valid, "{} must be distinct axes below rank {}, got {}", what, rank, axes)


def require_rank(values: Sequence[object], rank: int, what: str) -> None:
    require(len(values) == rank, "{} must have {} entries, got {}", what, rank, len(values))


def require_same_dims(operands: Sequence[Instruction]) -> None:
    require(operands, "needs at least one operand")
    for operand in operands:
        shapes = operands[0].shape, operand.shape
        require(operand.dims == shapes[0].dims, "dimensions must match, got {} and {}", *shapes)


def require_reinterpretable(source: Shape, result: Shape) -> None:
    kinds = source.type.kind | result.type.kind
    fits = kinds in (Kind.PRED, Kind.COMPLEX) or kinds in Kind.INTEGER | Kind.FLOAT
    require(fits, "cannot reinterpret {} as {}", source, result)


def require_signature(
    computation: Computation, parameters: Iterable[Shape], result: Shape | None = None
) -> Shape:
    wanted, given = tuple_shape(parameters), tuple_shape(p.shape for p in computation.parameters)
    name, root = computation.name, computation.root.shape
    require(wanted == given, "{} must take {}, but takes {}", name, wanted, given)
    require(result in (None, root), "{} must return {}, but returns {}", name, result, root)
    return root


def scalars(operands: Iterable[Instruction]) -> list[Shape]:
    return [Shape(operand.type) for operand in operands]
