"""Computes once, before a loop, what every iteration would compute alike."""

from compiler.hlo import builder as b
from compiler.hlo.ir import Instruction, Module
from compiler.hlo.ops import OPS, Family
from compiler.hlo.rewrite import rewrite_module
from compiler.passes.while_loops import copied, first_tests, is_unpacked, restate, state_index, unchanged

# Fused into their users, these cost less than an array in the state does.
_FREE = (Family.SOURCE, Family.MOVEMENT, Family.CONTROL)


def _may_move(i: Instruction, runs: bool) -> bool:
    """Where the loop may never run, nothing moves that could harm by running anyway.

    Under fast-math that is any float arithmetic, which promises never to meet a NaN.
    """
    family = OPS[i.opcode].family
    if family is Family.CONTROL:
        return i.opcode == "get-tuple-element"
    computes = family not in (*_FREE, Family.INDEXING)
    inexact = any(x.type.is_inexact for x in (i, *i.operands))
    return runs or not (i.called() or (computes and inexact))


def _hoist(loop: Instruction) -> Instruction | None:
    if loop.opcode != "while" or not is_unpacked(loop):
        return None
    body, fixed, runs = loop.attrs["body"], unchanged(loop), bool(first_tests(loop)[0])
    invariant: dict[Instruction, None] = {}
    for i in body.live:
        if state_index(i) in fixed or (
            i.opcode != "parameter" and all(x in invariant for x in i.operands) and _may_move(i, runs)
        ):
            invariant[i] = None
    # From the root up to the first real work that is invariant.
    needed, hoisted = {body.root}, []
    for i in reversed(body.live):
        if i in needed and i in invariant and OPS[i.opcode].family not in _FREE:
            hoisted.append(i)
        elif i in needed:
            needed.update(i.operands)
    if not hoisted:
        return None
    starts = b.elements(loop.operands[0])
    outside = copied(list(invariant), lambda i: None if (k := state_index(i)) is None else starts[k])
    return restate(loop, range(len(starts)), {i: outside[i] for i in hoisted})


def run(module: Module) -> Module:
    return rewrite_module(module, _hoist)
