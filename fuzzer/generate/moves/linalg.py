"""Products, transforms, solvers and normalization."""

import numpy as np

from compiler.hlo import builder as b
from compiler.hlo.attributes import DimLabels
from compiler.hlo.ir import Instruction
from compiler.hlo.shape import Shape, inverse, other_axes, pick
from compiler.hlo.term import Term
from compiler.hlo.types import F32, F64, ElementType, Kind, integer_type
from fuzzer.generate.draft import Draft, move
from fuzzer.generate.moves.movement import some_size
from fuzzer.generate.moves.reductions import window


def _result_type(g: Draft, type_: ElementType) -> Shape:
    if type_.is_integer and g.chance(0.4):
        return Shape(integer_type(min(max(type_.bits * g.rng.choice((2, 4)), 8), 64), type_.is_signed))
    return Shape(F32 if type_.is_narrow_float and g.chance(0.5) else type_)


@move()
def dot(g: Draft, x: Instruction) -> Instruction | None:
    axes = g.shuffled(x.shape.rank)
    contracting = axes[: g.rng.choice((1, 1, 1, 1, 2, 0))]
    batch = tuple(axis for axis in axes[len(contracting) :] if g.chance(0.25))
    free = [some_size(g) for _ in range(g.rng.choice((0, 1, 1, 1, 2)))]
    dims = (*pick(x.dims, batch + contracting), *free)
    places = g.shuffled(len(dims), 0.6)
    shape = x.shape.with_dims(pick(dims, inverse(places)))
    if shape.size > 2 * g.policy.largest:
        return None
    theirs = places[: len(batch)], places[len(batch) : len(batch + contracting)]
    sides = g.rng.sample([(x, batch, contracting), (g.partner(x, shape), *theirs)], 2)
    attrs = {
        f"{name}_{role}_dims": side[k]
        for name, side in zip(("lhs", "rhs"), sides, strict=True)
        for k, role in ((1, "batch"), (2, "contracting"))
    }
    return b.make("dot", sides[0][0], sides[1][0], shape=_result_type(g, x.type), **attrs)


@move(Kind.NUMBER, rank=1)
def convolution(g: Draft, x: Instruction) -> Instruction | None:
    rank = max(x.shape.rank, g.rng.choice((2, 3, 3, 3, 4)))
    if rank > 5:
        return None
    x = b.reshape(x, (1,) * ((rank - x.shape.rank + 1) // 2) + x.dims + (1,) * ((rank - x.shape.rank) // 2))
    usual = (0, rank - 1, *range(1, rank - 1))
    labels = DimLabels(*(usual if g.chance(0.5) else g.shuffled(rank) for _ in range(3)))
    batch, features, *space = pick(x.dims, labels.input)
    if not batch or not features:
        return None
    windows = tuple(w._replace(reversed=g.chance(0.1)) for w in window(g, tuple(space)))
    attr, size = g.rng.choice((("feature_group_count", features),) * 3 + (("batch_group_count", batch),))
    groups = g.rng.choice([n for n in (1, 1, 2, 3, min(size, 8)) if size % n == 0])
    inputs = features // groups if attr == "feature_group_count" else features
    dims = (groups * g.rng.choice((1, 1, 2, 3)), inputs, *(w.size for w in windows))
    shape = x.shape.with_dims(pick(dims, inverse(labels.kernel)))
    if shape.size > 4 * g.policy.largest:
        return None
    attrs = {"window": windows, "dim_labels": labels, attr: groups}
    return b.make("convolution", x, g.partner(x, shape), shape=_result_type(g, x.type), **attrs)


@move(Kind.INEXACT, rank=1)
def fft(g: Draft, x: Instruction) -> Instruction | None:
    lengths = x.dims[-g.rng.randint(1, min(x.shape.rank, 3)) :]
    if x.type.component not in (F32, F64) or not 0 < x.shape.size <= 1024:
        return None
    kind = g.rng.choice(("FFT", "IFFT", "IRFFT")) if x.type.is_complex else "RFFT"
    if kind == "IRFFT":
        lengths = (*lengths[:-1], max(2 * lengths[-1] - g.rng.choice((1, 2)), 1))
    return b.make("fft", x, fft_type=kind, fft_length=lengths)


@move(Kind.INEXACT, rank=2)
def solve(g: Draft, x: Instruction) -> Instruction | None:
    left = g.chance(0.5)
    size = x.dims[-2 if left else -1]
    if not 0 < size <= 8 or x.type.bits < 16:
        return None
    shape = x.shape.with_dims((*x.dims[:-2], size, size))
    # Off a heavy diagonal, anything small leaves the matrix well conditioned and positive definite.
    small = Term(g.fit(x, shape.with_type(x.type.component))).op("minimum", 1).op("maximum", -1) * 0.25
    small = small.op("complex", small * 0.5) if x.type.is_complex else small
    diagonal = b.broadcast(b.constant(np.eye(size, dtype=bool)), shape.dims, range(shape.rank)[-2:])
    a, lower = small.like(size).where(Term(diagonal), small).i, g.chance(0.5)
    if g.chance(0.3):
        keep = np.tri(size, dtype=bool) if lower else np.tri(size, dtype=bool).T
        mask = Term(b.broadcast(b.constant(keep), shape.dims, range(shape.rank)[-2:]))
        return Term(b.make("cholesky", a, lower=lower)).where(mask, 0).i
    how, unit = g.rng.choice(("NO_TRANSPOSE", "TRANSPOSE", "ADJOINT")), g.chance(0.3)
    return b.make("triangular-solve", a, x, left_side=left, lower=lower, unit_diagonal=unit, transpose_a=how)


@move(Kind.FLOAT, rank=1)
def batch_norm(g: Draft, x: Instruction) -> Instruction | None:
    feature, kind = g.rng.randrange(x.shape.rank), g.rng.choice(("inference", "training", "grad"))
    if x.shape.size == 0 or (kind == "training" and not other_axes(x.shape.rank, [feature])):
        return None
    scale, offset, mean, spread = (g.partner(x, x.shape.with_dims([x.dims[feature]])) for _ in range(4))
    variance = b.make("abs", spread)
    rest = {
        "inference": (offset, mean, variance),
        "training": (offset,),
        "grad": (mean, variance, g.partner(x)),
    }
    epsilon = g.rng.choice((0.001, 0.5))
    result = b.make(f"batch-norm-{kind}", x, scale, *rest[kind], epsilon=epsilon, feature_index=feature)
    return g.rng.choice(b.elements(result))
