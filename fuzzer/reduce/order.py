"""The one ordering that says which of two cases is the simpler."""

from typing import Any, NamedTuple

import numpy as np

from compiler.hlo.ir import Instruction
from compiler.hlo.ops import OPS
from compiler.hlo.shape import flatten
from compiler.hlo.types import TYPES, Array
from fuzzer.reduce import shardings
from fuzzer.targets.trial import Trial

# Earlier is simpler; what is not listed comes last.
TYPE_ORDER = [
    TYPES[name] for name in ("s32", "f32", "u32", "s64", "u64", "f64", "s8", "u8", "s16", "u16", "pred")
]
OP_ORDER = ["parameter", "constant", "negate", "add", "multiply"]


def _rank(item: Any, order: list[Any]) -> int:
    return order.index(item) if item in order else len(order)


def _magnitude(value: Any) -> int:
    if isinstance(value, tuple):
        return sum(map(_magnitude, value))
    return abs(value) if isinstance(value, int) else 0


def _attributes(i: Instruction) -> int:
    declared = OPS[i.opcode].attrs
    given = (pair for pair in i.attrs.items() if pair[0] not in ("literal", "number"))
    unusual = tuple(value for name, value in given if value != declared[name].default)
    has_layout = i.shape.layout is not None
    return len(unusual) + _magnitude(unusual) + len(i.annotations) + has_layout + len(i.operands)


def _values(x: Array) -> int:
    """Zeros cost nothing, and ones little."""
    with np.errstate(all="ignore"):
        nonzero = (x != 0) | (np.signbit(x.real.astype(np.float64)))
        return int(np.count_nonzero(nonzero) + np.count_nonzero(nonzero & (x != 1)))


class Complexity(NamedTuple):
    """Compared field by field, so an earlier field outweighs all the later ones."""

    instructions: int
    computations: int
    elements: int
    dimensions: int
    ops: int  # by their places in OP_ORDER
    types: int  # and in TYPE_ORDER
    attributes: int
    shardings: int
    constants: int
    settings: tuple[int, ...]


def _complexity(trial: Trial) -> Complexity:
    module, instructions = trial.module, list(trial.module.all_instructions())
    shapes = [leaf for i in instructions for leaf in i.shape.leaves()]
    literals = (x for i in instructions if i.opcode == "constant" for x in flatten(i.attrs["literal"]))
    return Complexity(
        instructions=len(instructions),
        computations=len(module.computations),
        elements=sum(shape.size for shape in shapes),
        dimensions=sum(shape.rank for shape in shapes),
        ops=sum(_rank(i.opcode, OP_ORDER) for i in instructions),
        types=sum(_rank(shape.type, TYPE_ORDER) for shape in shapes),
        attributes=sum(map(_attributes, instructions)) + len(module.annotations) + bool(module.stack_frames),
        shardings=shardings.complexity(module),
        constants=sum(_values(x) for x in literals if x is not None),
        settings=trial.settings.complexity(),
    )


def is_simpler(trial: Trial, other: Trial) -> bool:
    """The inputs decide last, and are looked at only then, since they may be large."""
    own, others = _complexity(trial), _complexity(other)
    if own != others:
        return own < others
    return sum(map(_values, trial.inputs.arrays)) < sum(map(_values, other.inputs.arrays))
