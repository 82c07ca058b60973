"""Replaces each call, and each fusion that the program came with, by its body."""

from compiler.hlo.ir import Instruction, Module
from compiler.hlo.rewrite import inline, rewrite_module


def _inline(i: Instruction) -> Instruction | None:
    return inline(i.called()[0], i.operands) if i.opcode in ("call", "fusion") else None


def run(module: Module) -> Module:
    return rewrite_module(module, _inline)
