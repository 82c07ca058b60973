"""Custom calls that mean the same as HLO ops."""

from collections.abc import Callable

from compiler.hlo import builder as b
from compiler.hlo.definitions import gpu_calls
from compiler.hlo.ir import Instruction
from compiler.hlo.ops.calls import MARKERS, options

_TRANSPOSES = {"N": "NO_TRANSPOSE", "T": "TRANSPOSE", "C": "ADJOINT"}


def _marker(i: Instruction) -> Instruction:
    return i.operands[0] if i.shape == i.operands[0].shape else b.make("tuple", *i.operands)


def _trsm(i: Instruction) -> Instruction:
    (matrix, other, *scale), given = i.operands, options(i)
    return b.make(
        "triangular-solve",
        matrix,
        b.make("multiply", other, b.broadcast(scale[0], other.dims)) if scale else other,
        left_side=given["side"] == "L",
        lower=given["uplo"] == "L",
        unit_diagonal=given["diag"] == "U",
        transpose_a=_TRANSPOSES[given["trans_x"]],
    )


DEFINITIONS: dict[str, Callable[[Instruction], Instruction]] = {
    **dict.fromkeys(MARKERS, _marker),
    **gpu_calls.DEFINITIONS,
    "xla.sdy.ShardingGroup": lambda _: b.make("tuple"),
    "TopK": lambda i: b.make("topk", *i.operands, k=i.shape.elements[0].dims[-1]),
    "trsm": _trsm,
}
