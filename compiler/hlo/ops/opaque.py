"""Ops whose shapes are taken as written. Of these, only the custom calls in `calls.py` can be run."""

from compiler.hlo.attributes import COMPUTATION, COMPUTATIONS, UNWRITTEN
from compiler.hlo.ir import Instruction
from compiler.hlo.ops.table import Attr, Family, declare
from compiler.hlo.shape import Shape

# The opcode of an instruction with an op, an attribute or a type that we do not know.
UNKNOWN = "unknown"
_NAMES = """
    custom-call collective-reduce ragged-all-to-all rng rng-get-and-update-state
    infeed outfeed send send-done recv recv-done
"""
_ONE_CALLEE = "to_apply calls condition body select scatter true_computation false_computation"
_CALLEES = (
    *(Attr(name, COMPUTATION, None) for name in _ONE_CALLEE.split()),
    *(Attr(name, COMPUTATIONS, ()) for name in ("called_computations", "branch_computations")),
)


@declare(_NAMES, Family.OPAQUE, None, *_CALLEES)
@declare(
    UNKNOWN,
    Family.OPAQUE,
    None,
    Attr("opcode", UNWRITTEN),  # as it was written
    Attr("problem", UNWRITTEN),  # what we do not know about it
    Attr("literal", UNWRITTEN, ""),  # a constant's text
    *_CALLEES,
)
def _as_written(i: Instruction) -> Shape:
    return i.shape
