"""What only some releases of XLA take, and how to say the same to the others.

A caller finds the `newer_features` of its module, compiles each one's `probe` on its release, and prints
the module `without` those that failed.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass

from compiler.hlo import builder as b
from compiler.hlo.definitions import DEFINITIONS
from compiler.hlo.ir import Instruction, Module
from compiler.hlo.parser import parse
from compiler.hlo.replica_groups import ReplicaGroups
from compiler.hlo.rewrite import rewrite_module
from compiler.hlo.term import Term
from compiler.hlo.types import F32, F64, U64, integer_type

_MESH_GROUPS = "replica_groups=mesh"


def _fma(i: Instruction) -> Instruction:
    """Rounds twice. The oracle allows that wherever a multiply and an add may be fused."""
    x, y, z = (Term(operand).to(F32 if i.type.is_narrow_float else F64) for operand in i.operands)
    return (x * y + z).to(i.type).i


def _log2(i: Instruction) -> Instruction:
    x = Term(i.operands[0]).to(F32 if i.type.is_narrow_float else i.type)
    return (x.op("log") / math.log(2)).to(i.type).i


def mulhi(i: Instruction) -> Instruction:
    """By a product of twice the width or, at 64 bits, by long multiplication of the halves."""
    x, y = map(Term, i.operands)
    if i.type.bits < 64:
        wide = integer_type(max(2 * i.type.bits, 8), i.type.is_signed)
        return ((x.to(wide) * y.to(wide)) >> i.type.bits).to(i.type).i
    (x_low, x_high), (y_low, y_high) = ((v & 0xFFFFFFFF, v >> 32) for v in (x.to(U64), y.to(U64)))
    first = x_high * y_low + ((x_low * y_low) >> 32)
    second = x_low * y_high + (first & 0xFFFFFFFF)
    high = (x_high * y_high + (first >> 32) + (second >> 32)).to(i.type)
    # A negative factor, read as unsigned, is too large by 2^64.
    return (high - (x >> 63 & y) - (y >> 63 & x) if i.type.is_signed else high).i


def _listed_groups(i: Instruction) -> Instruction:
    return i.with_attrs(replica_groups=ReplicaGroups.listed(i.attrs["replica_groups"].groups))


@dataclass(frozen=True)
class _Feature:
    example: str  # an instruction on x = f32[2,2], n = s32[1] and t = f32[1,2,2]
    respell: Callable[[Instruction], Instruction]


_MATRIX_PRODUCT = "lhs_contracting_dims={1}, rhs_contracting_dims={1}"
_GROUPS_OF_ROWS = "lhs_ragged_dims={0}, rhs_group_dims={0}"
_FEATURES = {
    "fma": _Feature("fma(x, x, x)", _fma),
    "exp2": _Feature("exp2(x)", lambda i: b.make("power", b.full(2, i.shape), *i.operands)),
    "log2": _Feature("log2(x)", _log2),
    "mulhi": _Feature("mulhi(n, n)", mulhi),
    _MESH_GROUPS: _Feature("all-gather(x), dimensions={0}, replica_groups=mesh['d'=1] {'d'}", _listed_groups),
    **{
        opcode: _Feature(example, DEFINITIONS[opcode])
        for opcode, example in {
            "weak-compare": "compare(x, x), direction=LT, order=WEAK",
            "shuffle": "shuffle(x), dimensions={0}, mode=rotate, shifts={1}",
            "domain": 'domain(x), domain={kind="sharding", entry={replicated}, exit={replicated}}',
            "dot-general": f"dot-general(x, x), {_MATRIX_PRODUCT}",
            "scaled-dot": f"scaled-dot(x, x, x, x), {_MATRIX_PRODUCT}",
            "ragged-dot": f"ragged-dot(x, t, n), {_MATRIX_PRODUCT}, {_GROUPS_OF_ROWS}",
        }.items()
    },
}


def _feature(i: Instruction) -> str:
    groups = i.attrs.get("replica_groups")
    return _MESH_GROUPS if groups and groups.text[0].isalpha() else i.opcode


def newer_features(module: Module) -> frozenset[str]:
    return frozenset(map(_feature, module.all_instructions())).intersection(_FEATURES)


def probe(feature: str) -> Module:
    """A small module that runs on one device, and has nothing new but this."""
    parameters = "x = f32[2,2] parameter(0) n = s32[1] parameter(1) t = f32[1,2,2] parameter(2)"
    return parse(f"HloModule probe ENTRY main {{ {parameters} ROOT y = {_FEATURES[feature].example} }}")


def without(module: Module, features: Collection[str]) -> Module:
    def respell(i: Instruction) -> Instruction | None:
        return _FEATURES[_feature(i)].respell(i) if _feature(i) in features else None

    return rewrite_module(module, respell) if features else module
