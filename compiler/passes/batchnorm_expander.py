"""Spells out the three batch-norm ops as reductions and elementwise arithmetic."""

import math

import numpy as np

from compiler.hlo import builder as b
from compiler.hlo.ir import Instruction, Module
from compiler.hlo.rewrite import rewrite_module
from compiler.hlo.shape import other_axes, pick
from compiler.hlo.term import Term
from compiler.hlo.types import F32


def expand(i: Instruction, widen: bool = True) -> Instruction:
    """The variance is E[x²] - E[x]², as in XLA. `widen` computes narrow floats in f32."""
    type_, feature = i.operands[0].type, i.attrs["feature_index"]
    x, scale, *rest = (Term(v).to(F32 if widen and type_.is_narrow_float else type_) for v in i.operands)
    axes = other_axes(x.i.shape.rank, [feature])
    count = math.prod(pick(x.i.dims, axes))

    def spread(per_feature: Term) -> Term:
        return Term(b.broadcast(per_feature.i, x.i.dims, [feature]))

    def total(values: Term) -> Term:
        return Term(b.total(values.i, axes))

    if i.opcode == "batch-norm-training":
        mean = total(x) / count
        variance = total(x * x) / count - mean * mean
    else:
        mean, variance = rest[:2] if i.opcode == "batch-norm-grad" else rest[1:]
    inverse = (variance + float(np.float32(i.attrs["epsilon"]))).op("rsqrt")
    normal = (x - spread(mean)) * spread(inverse)
    if i.opcode == "batch-norm-grad":
        by_scale, by_offset = total(rest[2] * normal), total(rest[2])
        excess = (spread(by_offset) + normal * spread(by_scale)) / count
        results = [spread(scale * inverse) * (rest[2] - excess), by_scale, by_offset]
    else:
        results = [normal * spread(scale) + spread(rest[0])]
        results += [mean, variance] if i.opcode == "batch-norm-training" else []
    return b.pack([result.to(type_).i for result in results])


def run(module: Module) -> Module:
    return rewrite_module(module, lambda i: expand(i) if i.opcode.startswith("batch-norm") else None)
