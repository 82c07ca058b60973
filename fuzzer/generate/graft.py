"""Builds a piece of the user's own HLO into a draft, with a few changes."""

from contextlib import suppress

from compiler.errors import UserError
from compiler.hlo import builder as b
from compiler.hlo.ir import Instruction, Module
from compiler.hlo.ops import OPS, Family
from compiler.hlo.verifier import require_runnable
from fuzzer.generate.draft import Draft
from fuzzer.generate.reshaping import retyping


def retyped(g: Draft, piece: Module) -> Module:
    """Real programs are nearly all f32, and most bugs are in other types."""
    old = g.rng.choice([i.type for i in piece.entry.instructions if i.shape.is_array])
    if g.chance(g.profile.retype_piece) and (new := g.type()):
        with suppress(UserError, LookupError, ValueError):  # some op does not take the type
            require_runnable(changed := retyping(old, new).module(piece))
            return changed
    return piece


def _another_op(g: Draft, i: Instruction) -> Instruction:
    plain = [op for op in OPS.values() if op.family is Family.ELEMENTWISE and not op.attrs]
    alike = [op.name for op in plain if op.arity == len(i.operands)]
    with suppress(UserError):
        if (other := b.make(g.rng.choice(alike), *i.operands)).shape == i.shape:
            return other
    return i


def _mutated(g: Draft, i: Instruction) -> Instruction:
    if i.opcode == "constant":
        return g.constant(i.shape) if g.chance(2 * g.profile.mutate_piece) else i
    if OPS[i.opcode].family is Family.ELEMENTWISE and g.chance(g.profile.mutate_piece):
        i = _another_op(g, i)
    return g.varied(i) if g.chance(g.profile.mutate_piece) else i


def largest_parameter(piece: Module) -> Instruction:
    """This is where the draft's last value enters the piece."""
    return max(piece.entry.parameters, key=lambda parameter: parameter.shape.size)


def graft(g: Draft, x: Instruction, piece: Module) -> None:
    new: dict[Instruction, Instruction] = {}
    joined = largest_parameter(piece)
    for old in piece.entry.live:
        if old is joined:
            new[old] = g.fit(x, old.shape)
        elif old.opcode == "parameter":
            new[old] = g.partner(x, old.shape) if g.chance(0.4) else g.argument(old.shape)
        else:
            same = old.with_operands(new[operand] for operand in old.operands)
            new[old] = _mutated(g, same) if old.shape.is_array else same
            if old.shape.is_array and old.operands:
                g.accept(new[old])
