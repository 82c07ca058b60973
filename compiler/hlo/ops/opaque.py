"""XLA's ops that are parsed and printed, but not run. Their shapes are taken as written."""

from compiler.hlo.attributes import COMPUTATION, COMPUTATIONS
from compiler.hlo.ir import Instruction
from compiler.hlo.ops.table import Attr, Family, declare
from compiler.hlo.shape import Shape

_NAMES = """
    custom-call
    all-gather all-gather-start all-gather-done all-reduce all-reduce-start all-reduce-done
    all-to-all ragged-all-to-all reduce-scatter collective-broadcast collective-permute
    collective-permute-start collective-permute-done partition-id replica-id
    rng rng-bit-generator rng-get-and-update-state stochastic-convert
    infeed outfeed send send-done recv recv-done after-all add-dependency
    async-start async-update async-done copy-start copy-done domain
    dynamic-reshape get-dimension-size set-dimension-size ragged-dot scaled-dot mulhi
"""
# XLA prints an asynchronous op as the wrapped op's name and a suffix.
_WRAPPED = ("custom-call", "call", "fusion", "all-to-all", "reduce-scatter", "collective-broadcast")


@declare(
    " ".join([_NAMES, *(f"{op}-{end}" for op in _WRAPPED for end in ("start", "update", "done"))]),
    Family.OPAQUE,
    None,
    Attr("to_apply", COMPUTATION, None),
    Attr("calls", COMPUTATION, None),
    Attr("called_computations", COMPUTATIONS, ()),
)
def _as_written(i: Instruction) -> Shape:
    return i.shape
