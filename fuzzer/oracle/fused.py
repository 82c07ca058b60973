"""Bounds for fma."""

import numpy as np

from compiler.hlo import builder as b
from compiler.hlo.ir import Instruction
from compiler.hlo.types import Array
from compiler.interpreter import elementwise as reference
from fuzzer.oracle.allowed import as_records, errors, is_plain, join, value_of
from fuzzer.oracle.evaluator import Oracle, rule


@rule("fma")
def _fma(oracle: Oracle, i: Instruction, x: Array, y: Array, z: Array) -> Array:
    """Exact under strict arithmetic. A target that may fuse and regroup may also split it, or merge its
    product or its sum with their neighbours, so there it is bounded as a multiply and an add are."""
    fused: Array = reference.RULES["fma"](i, *map(value_of, (x, y, z)))
    if not oracle.freedoms.relaxed and is_plain(x) and is_plain(y) and is_plain(z):
        return fused
    product = b.make("multiply", *i.operands[:2])
    split = oracle.evaluate(b.make("add", product, i.operands[2]), [oracle.evaluate(product, [x, y]), z])
    either = join(fused, split)
    if is_plain(split) and is_plain(either):
        return fused
    result = np.array(as_records(split))  # with what is known of the sum's terms
    result["value"], result["error"] = fused, errors(either)
    return result
