"""Rewrites that give exactly the same values, NaN and signed zeros included."""

from collections.abc import Callable

import numpy as np

from compiler.hlo import builder as b
from compiler.hlo.attributes import Padding, Range
from compiler.hlo.ir import Instruction, Module
from compiler.hlo.rewrite import Rule, rewrite_module
from compiler.hlo.shape import pick
from compiler.hlo.types import PRED, Array

RULES: dict[str, list[Rule]] = {}


def _rule(*opcodes: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        for opcode in opcodes:
            RULES.setdefault(opcode, []).append(rule)
        return rule

    return register


def splat(i: Instruction) -> Array | None:
    """The one value that fills `i`, if it is a scalar constant or a broadcast of one."""
    source = i.operands[0] if i.opcode == "broadcast" else i
    is_scalar = source.opcode == "constant" and source.shape.is_array and not source.dims
    return source.attrs["literal"] if is_scalar else None


def _is(i: Instruction, number: float) -> bool:
    value = splat(i)
    return value is not None and value.item() == number and not np.signbit(float(value.item().real))


@_rule("reshape", "convert", "bitcast-convert", "slice", "dynamic-slice", "copy")
def same_shape(i: Instruction) -> Instruction | None:
    """These change nothing unless they change the shape."""
    return i.operands[0] if i.shape == i.operands[0].shape else None


@_rule("transpose", "broadcast")
def same_axes(i: Instruction) -> Instruction | None:
    return i.operands[0] if i.attrs["dimensions"] == tuple(range(i.shape.rank)) else None


@_rule("pad")
def no_padding(i: Instruction) -> Instruction | None:
    return i.operands[0] if set(i.attrs["padding"]) == {Padding()} else None


@_rule("concatenate")
def one_part(i: Instruction) -> Instruction | None:
    return next((x for x in i.operands if x.shape == i.shape), None)


@_rule("reshape", "transpose", "reverse", "slice", "broadcast")
def moved_splat(i: Instruction) -> Instruction | None:
    """move(broadcast(scalar)) = broadcast(scalar)"""
    (x,) = i.operands
    if x.opcode == "broadcast" and not x.operands[0].dims:
        return b.broadcast(x.operands[0], i.dims)
    return None


@_rule("reshape", "transpose", "broadcast", "slice")
def composed(i: Instruction) -> Instruction | None:
    """Two of these in a row are one."""
    inner = i.operands[0]
    if inner.opcode != i.opcode:
        return None
    (x,) = inner.operands
    if i.opcode == "reshape":
        return b.reshape(x, i.dims)
    if i.opcode == "transpose":
        return b.transpose(x, pick(inner.attrs["dimensions"], i.attrs["dimensions"]))
    if i.opcode == "broadcast":
        return b.broadcast(x, i.dims, pick(i.attrs["dimensions"], inner.attrs["dimensions"]))
    pairs = zip(inner.attrs["slice"], i.attrs["slice"], strict=True)
    kept = [range(*first)[slice(*second)] for first, second in pairs]
    return b.make("slice", x, slice=tuple(Range(r[0], r[-1] + 1, r.step) if r else Range(0, 0) for r in kept))


@_rule("negate", "not", "reverse")
def involution(i: Instruction) -> Instruction | None:
    """f(f(x)) = x. A float type without a sign or a -0 makes an exception."""
    inner = i.operands[0]
    twice = inner.opcode == i.opcode and inner.attrs == i.attrs
    return inner.operands[0] if twice and "fnu" not in i.type.name else None


@_rule("add", "subtract", "or", "xor", "shift-left", "shift-right-logical", "shift-right-arithmetic")
def zero_operand(i: Instruction) -> Instruction | None:
    """x op 0 = x. With floats only for x - 0, since -0 + 0 is +0."""
    exact = not i.type.is_inexact or (i.opcode == "subtract" and i.type.is_float)
    return i.operands[0] if exact and _is(i.operands[1], 0) else None


@_rule("multiply", "divide")
def unit_operand(i: Instruction) -> Instruction | None:
    """x * 1 = x / 1 = x. Not with complex numbers, where inf * 0 turns up."""
    return i.operands[0] if not i.type.is_complex and _is(i.operands[1], 1) else None


@_rule("and", "or", "maximum", "minimum")
def idempotent(i: Instruction) -> Instruction | None:
    return i.operands[0] if i.operands[0] is i.operands[1] else None


@_rule("select")
def decided_select(i: Instruction) -> Instruction | None:
    test, yes, no = i.operands
    value = splat(test) if test.type is PRED else None
    return yes if yes is no else None if value is None else yes if value else no


@_rule("get-tuple-element")
def element_of_tuple(i: Instruction) -> Instruction | None:
    return i.operands[0].operands[i.attrs["index"]] if i.operands[0].opcode == "tuple" else None


def _simplify(i: Instruction) -> Instruction | None:
    return next((new for rule in RULES.get(i.opcode, ()) if (new := rule(i))), None)


def run(module: Module) -> Module:
    return rewrite_module(module, _simplify)
