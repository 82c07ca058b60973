"""What a program does, in the terms by which one bug is told from another."""

from collections.abc import Iterator
from functools import lru_cache

from compiler.hlo.attributes import Padding, Window
from compiler.hlo.ir import Computation, Instruction, Module
from compiler.hlo.ops import OPS, Family
from compiler.hlo.ops.reductions import combining_op
from compiler.hlo.ops.spmd import is_sharding_marker
from compiler.hlo.types import PRED, ElementType

Features = frozenset[str]

# Present in nearly every program, whatever is wrong with it.
_PLUMBING = frozenset(
    "parameter constant tuple get-tuple-element broadcast reshape copy call fusion opt-barrier".split()
)
_STAND_INS = frozenset(("add", "negate"))  # what the reducer puts where any op will do
WIDTH_CHANGES = frozenset(("widen", "narrow"))  # half of all reduced cases need one
EXTREME, PRED_SUM = "minimum or maximum", "add of predicates"
# Compilers treat these alike, so a bug in one is a bug in the other.
_ALIKE = {"topk": "sort", "scan": "while", "minimum": EXTREME, "maximum": EXTREME}
COMPLEX, SUB_BYTE, STRIDE = "complex", "sub-byte", "a stride"


def _own_feature(i: Instruction) -> str | None:
    if i.opcode == "add" and i.type is PRED:  # it is an `or`, and no stand-in for just any op
        return PRED_SUM
    if i.opcode in _PLUMBING or i.opcode in _STAND_INS or is_sharding_marker(i):
        return None
    if i.opcode != "convert":
        return _ALIKE.get(i.opcode, i.opcode)
    source, to = i.operands[0].type, i.type
    if source.is_inexact != to.is_inexact:
        return "convert to float" if to.is_inexact else "convert from float"
    return "widen" if to.bits > source.bits else "narrow" if to.bits < source.bits else None


def features_of(i: Instruction) -> Features:
    """What `i` does, and what its computations do. A comparator or reducer of one op is mostly arbitrary."""
    found = frozenset(filter(None, [_own_feature(i)]))
    for called in i.called():
        is_one_op = len(called.instructions) <= len(called.parameters) + 1
        if not (is_one_op and OPS[i.opcode].family in (Family.REDUCTION, Family.INDEXING)):
            found |= features_within(called)
        elif combining_op(called) in ("maximum", "minimum"):  # the reducer has tried a sum in its place
            found |= {EXTREME}
        else:
            found |= features_within(called) & {PRED_SUM}
    return found


@lru_cache(maxsize=256)  # many calls may lead to one computation
def features_within(computation: Computation) -> Features:
    return frozenset().union(*map(features_of, computation.instructions))


def data_features(module: Module) -> Features:
    """Without the ops that only compute indices, since there are many ways to arrive at the same ones."""
    needed = {module.entry.root}
    for i in reversed(module.entry.live):
        if i in needed:
            needed.update(i.operands[:1] if i.opcode in ("gather", "dynamic-slice") else i.operands)
    return frozenset().union(*map(features_of, needed))


def is_elementwise(feature: str) -> bool:
    return feature not in OPS or OPS[feature].family is Family.ELEMENTWISE


def _type_class(type_: ElementType) -> str | None:
    if type_.is_complex:
        return COMPLEX
    if type_.is_float:
        return type_.name if type_.bits <= 8 else None
    return SUB_BYTE if type_.is_integer and type_.bits < 8 else None


def types_of(i: Instruction) -> Features:
    """Compilers have code of their own for complex numbers, for each small float, and for packed integers."""
    shapes = (leaf for x in (i, *i.operands) for leaf in x.shape.leaves() if leaf.is_array)
    return frozenset(filter(None, (_type_class(shape.type) for shape in shapes)))


def types_in(module: Module) -> Features:
    return frozenset().union(*map(types_of, module.all_instructions()))


def has_floats(module: Module) -> bool:
    return any(i.shape.is_array and i.type.is_inexact for i in module.all_instructions())


def _traits(i: Instruction) -> Iterator[str]:
    for axis in (*i.attrs.get("window", ()), *i.attrs.get("padding", ())):
        if min(axis.low, axis.high) < 0:
            yield "negative padding"
        if isinstance(axis, Padding) and axis.interior:
            yield "interior padding"
        if isinstance(axis, Window):
            yield from [STRIDE] * (axis.stride > 1)
            yield from ["base dilation"] * (axis.base_dilation > 1)
            yield from ["window dilation"] * (axis.dilation > 1 and axis.size > 1)
            yield from ["window reversal"] * axis.reversed
    if i.attrs.get("feature_group_count", 1) * i.attrs.get("batch_group_count", 1) > 1:
        yield "groups"
    if i.opcode == "scatter" and not i.shape.is_array:
        yield "several arrays"
    if any(leaf.is_array and not leaf.size for leaf in i.shape.leaves()):
        yield "an empty array"


def traits_in(module: Module) -> Features:
    """The rare uses of its ops. A reduction cannot always remove one that the bug does not need."""
    return frozenset(trait for i in module.all_instructions() for trait in _traits(i))
