"""Ops that start work, and ops that wait for it. A start gives a tuple that holds the future result."""

from dataclasses import replace

from compiler.hlo.attributes import COMPUTATION
from compiler.hlo.ir import Instruction
from compiler.hlo.ops.collectives import GATHERING, PERMUTING, REDUCING
from compiler.hlo.ops.table import OPS, Attr, Family, declare, require, require_signature
from compiler.hlo.shape import Shape

COMPOSITE = Family.COMPOSITE
# Where the tuple that a start gives holds the result. An all-reduce-start gives the bare result.
RESULT_PLACE = {"async": 1, "all-gather": 1, "collective-permute": 1, "copy": 0, "all-reduce": None}


def result_place(i: Instruction) -> int | None:
    return RESULT_PLACE[i.opcode.rpartition("-")[0]]


def _result(i: Instruction, state: Shape) -> Shape:
    place = result_place(i)
    require(place is None or len(state.elements) >= 2, "{} is not the state of work in progress", state)
    return state if place is None else state.elements[place]


def synchronous(start: Instruction) -> Instruction:
    """The op that a start runs, as if it finished at once."""
    shape = _result(start, start.shape)
    if start.opcode == "async-start":
        return Instruction("call", shape, start.operands, {"to_apply": start.attrs["calls"]})
    return replace(start, opcode=start.opcode.removesuffix("-start"), shape=shape, name="", annotations=())


@declare("async-start", COMPOSITE, None, Attr("calls", COMPUTATION))
def _async_start(i: Instruction) -> Shape:
    require_signature(i.attrs["calls"], (operand.shape for operand in i.operands), _result(i, i.shape))
    return i.shape


@declare("copy-start", COMPOSITE, 1)
@declare("all-gather-start", COMPOSITE, None, *GATHERING)
@declare("all-reduce-start", COMPOSITE, None, *REDUCING)
@declare("collective-permute-start", COMPOSITE, None, *PERMUTING)
def _start(i: Instruction) -> Shape:
    work = synchronous(i)
    inferred = OPS[work.opcode].rule(work)
    require(inferred == work.shape, "the result must be {}, not {}", inferred, work.shape)
    return i.shape


@declare("async-update", COMPOSITE, 1, Attr("calls", COMPUTATION, None))
def _update(i: Instruction) -> Shape:
    return i.operands[0].shape


@declare("async-done", COMPOSITE, 1, Attr("calls", COMPUTATION, None))
@declare("copy-done all-gather-done all-reduce-done collective-permute-done", COMPOSITE, 1)
def _done(i: Instruction) -> Shape:
    return _result(i, i.operands[0].shape)
