"""The one driver under every transformation of a module."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from compiler.errors import InvalidHloError
from compiler.hlo.ir import Computation, Instruction, Module
from compiler.hlo.verifier import infer_shape

# Sees an instruction whose operands are already rewritten. Gives its replacement, or None.
Rule = Callable[[Instruction], Instruction | None]


def _with_inferred_bounds(i: Instruction) -> Instruction:
    """New operands may change which dimensions are dynamic."""
    try:
        shape = infer_shape(i)
    except InvalidHloError:  # verifying the module will report it
        return i
    return i if str(shape) == str(i.shape) or shape != i.shape else replace(i, shape=shape)


def rewrite(computation: Computation, rule: Rule) -> Computation:
    """Apply `rule` once to each instruction. What that leaves unused goes; what was dead stays.

    A new replacement takes the name of what it replaces, so that dumps can be compared by name.
    """
    new: dict[Instruction, Instruction] = {}
    changed = False
    for old in computation.instructions:
        current = old.with_operands([new[operand] for operand in old.operands]) if changed else old
        if current is not old and computation.is_dynamic:
            current = _with_inferred_bounds(current)
        replacement = rule(current) or current
        if replacement is not current and old.name and not replacement.name:
            replacement = replace(replacement, name=old.name)
        new[old] = replacement
        changed = changed or replacement is not old
    if not changed:
        return computation
    live = set(computation.live)
    kept = [new[i] for i in computation.instructions if i.opcode == "parameter" or i not in live]
    return Computation.of(computation.name, new[computation.root], kept)


def with_callees(instruction: Instruction, change: Callable[[Computation], Computation]) -> Instruction:
    changed: dict[str, Any] = {}
    for name, value in instruction.attrs.items():
        if type(value) is Computation:
            if (one := change(value)) is not value:
                changed[name] = one
        elif type(value) is tuple and value and type(value[0]) is Computation:
            several = tuple(map(change, value))
            changed |= {name: several} if several != value else {}
    return instruction.with_attrs(**changed) if changed else instruction


def map_computations(module: Module, change: Callable[[Computation], Computation]) -> Module:
    """Apply `change` to every computation, callees first. Gives `module` itself if none changes."""
    new: dict[Computation, Computation] = {}
    changed = False
    for old in module.computations:
        current = rewrite(old, lambda i: with_callees(i, new.__getitem__)) if changed else old
        new[old] = change(current)
        changed = changed or new[old] is not old
    return module.with_entry(new[module.entry])


def rewrite_module(module: Module, rule: Rule) -> Module:
    return map_computations(module, lambda computation: rewrite(computation, rule))


def inline(computation: Computation, arguments: Sequence[Instruction]) -> Instruction:
    """A copy of the computation's body that uses `arguments` for its parameters."""
    new = dict(zip(computation.parameters, arguments, strict=True))
    for i in computation.live:
        if i not in new:
            new[i] = replace(i, operands=tuple(new[operand] for operand in i.operands), name="")
    return new[computation.root]
