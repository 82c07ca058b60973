"""Removes loops that run once or never, and state that is constant or that nothing needs."""

from compiler.hlo.ir import Computation, Instruction, Module
from compiler.hlo.rewrite import inline, map_computations
from compiler.passes.algebraic_simplifier import splat
from compiler.passes.blocks import replace_in_order
from compiler.passes.while_loops import first_tests, is_unpacked, restate, state_index, unchanged


def _needed(loop: Instruction, wanted: set[int]) -> set[int]:
    """The elements that the condition or the `wanted` results rest on, over any number of iterations."""
    following = loop.attrs["body"].root.operands
    needed, seen = set(wanted), set()
    pending = [loop.attrs["condition"].root, *(following[k] for k in wanted)]
    while pending:
        if (i := pending.pop()) not in seen:
            seen.add(i)
            if (k := state_index(i)) is None:
                pending += i.operands
            else:
                needed.add(k)
                pending.append(following[k])
    return needed


def _simplified(loop: Instruction, users: list[Instruction] | None) -> Instruction:
    """`users` is None if the loop is its computation's result."""
    (start,), (first, second) = loop.operands, first_tests(loop)
    if first is False:
        return start
    if second is False:
        return inline(loop.attrs["body"], [start])
    if not is_unpacked(loop):
        return loop
    everything, fixed = set(range(len(loop.shape.elements))), unchanged(loop)
    wanted = everything
    if users is not None and all(user.opcode == "get-tuple-element" for user in users):
        wanted = {user.attrs["index"] for user in users}
    constant = {k for k in fixed if start.opcode == "tuple" and splat(start.operands[k]) is not None}
    kept = _needed(loop, wanted - fixed) - constant
    return loop if kept == everything else restate(loop, sorted(kept))


def _simplify(computation: Computation) -> Computation:
    def rule(old: Instruction, i: Instruction) -> Instruction:
        if i.opcode != "while":
            return i
        return _simplified(i, None if old is computation.root else computation.users[old])

    has_loop = any(i.opcode == "while" for i in computation.live)
    return replace_in_order(computation, rule) if has_loop else computation


def run(module: Module) -> Module:
    return map_computations(module, _simplify)
