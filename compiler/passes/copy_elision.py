"""Removes the copies that protect nothing: the original is dead by then, or is never written."""

from compiler.hlo.ir import Computation, Instruction, Module
from compiler.passes.blocks import map_blocks, replace_in_order
from compiler.passes.copy_insertion import copy_of, with_targets
from compiler.passes.dataflow import OVERWRITING, Dataflow, Value

_SEARCH = 64  # instructions to look back through, which keeps the pass linear


def _precedes(readers: list[Instruction], i: Instruction) -> bool:
    """Whether `i` depends on all the other `readers`, so that they are done in any schedule."""
    if len(readers) > _SEARCH or readers.count(i) > 1:
        return False
    waiting, found = set(readers) - {i}, [i]
    for later in found:
        if not waiting or len(found) > _SEARCH:
            break
        waiting.difference_update(later.operands)
        found += [x for x in later.operands[:_SEARCH] if x not in found]
    return not waiting


def _without_copy(x: Instruction) -> Instruction:
    while x.opcode == "copy":
        (x,) = x.operands
    return x


def _elide(computation: Computation, owns_arguments: bool = False) -> Computation:
    if not any(i.opcode in OVERWRITING for i in computation.live):
        return computation
    bare = replace_in_order(computation, lambda _, i: with_targets(i, _without_copy))
    flow = Dataflow(bare)
    foreign = {*flow.results, *(() if owns_arguments else flow.arguments)}

    def may_overwrite(i: Instruction, value: Value) -> bool:
        ours = value not in foreign and value.source.opcode != "constant"
        return ours and _precedes(flow.readers[value], i)

    def protect(old: Instruction, i: Instruction) -> Instruction:
        if i.opcode not in OVERWRITING:
            return i
        pairs = zip(flow.reads[old], flow.of(old), strict=False)
        safe = (before is after or may_overwrite(old, before) for before, after in pairs)
        return with_targets(i, lambda x: x if next(safe) else copy_of(x))

    return replace_in_order(bare, protect)


def run(module: Module) -> Module:
    return map_blocks(module, _elide, lambda body: _elide(body, owns_arguments=True))
