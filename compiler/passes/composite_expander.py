"""Replaces each composite op and custom call by its definition, and refuses what has none."""

from compiler.errors import UnsupportedError
from compiler.hlo import builder as b
from compiler.hlo.definitions import DEFINITIONS, definition_of
from compiler.hlo.ir import Instruction, Module
from compiler.hlo.ops.calls import call_target
from compiler.hlo.rewrite import rewrite_module
from compiler.hlo.types import S32
from compiler.passes import op_expander

OPCODES = (*DEFINITIONS, "custom-call", "get-dimension-size")


def _expand(i: Instruction) -> Instruction | None:
    if i.opcode == "get-dimension-size":  # every dimension is static here
        return b.scalar(i.operands[0].dims[i.attrs["dimensions"][0]], S32)
    define = definition_of(i)
    expanded = define(i) if define else None
    return op_expander.topk(expanded) if expanded and expanded.opcode == "topk" else expanded


def require_compilable(module: Module) -> None:
    """The interpreter and XLA can run these, but the emitter cannot."""
    for i in module.all_instructions():
        if i.opcode in ("set-dimension-size", "dynamic-reshape", "after-all"):
            lacking = i.opcode
        elif i.opcode == "custom-call" and definition_of(i) is None:
            lacking = f'custom-call to "{call_target(i)}"'
        else:
            continue
        raise UnsupportedError(f"unsupported op in code for LLVM: {lacking}; an XLA target can run it")


def run(module: Module) -> Module:
    return rewrite_module(module, _expand)
