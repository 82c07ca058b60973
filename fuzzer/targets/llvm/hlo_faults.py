"""Deliberate faults in our own HLO passes, to prove that replay finds the pass."""

from collections.abc import Callable, Sequence

from compiler.hlo import builder as b
from compiler.hlo.ir import Instruction, Module
from compiler.hlo.rewrite import Rule, rewrite_module


def _commute_subtract(i: Instruction) -> Instruction | None:
    return b.make("subtract", *i.operands[::-1]) if i.opcode == "subtract" else None


def _drop_reverse(i: Instruction) -> Instruction | None:
    return i.operands[0] if i.opcode == "reverse" else None


HLO_FAULTS: dict[str, tuple[str, Rule]] = {
    "hlo-cse": ("cse", _commute_subtract),
    "hlo-algsimp": ("algsimp", _drop_reverse),
}


def planted_in_passes(names: Sequence[str]) -> Callable[[str, Module], Module] | None:
    rules = dict(HLO_FAULTS[name] for name in names if name in HLO_FAULTS)

    def after_pass(name: str, module: Module) -> Module:
        return rewrite_module(module, rules[name]) if name in rules else module

    return after_pass if rules else None
