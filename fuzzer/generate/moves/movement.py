"""Rearrangements, with the degenerate forms that rewrites tend to forget."""

from dataclasses import replace

from compiler.hlo import builder as b
from compiler.hlo.attributes import Padding, Range
from compiler.hlo.ir import Instruction
from compiler.hlo.shape import Dims, Shape
from fuzzer.generate.draft import Draft, move


def some_size(g: Draft) -> int:
    return g.rng.choice((1, 2, 2, 3, 4, 4, 5, 8, *g.policy.dims))


def factors(g: Draft, size: int) -> Dims:
    dims = []
    for _ in range(g.rng.choice((0, 1, 1, 2, 3))):
        dims.append(g.rng.choice([d for d in (1, 2, 2, 3, 4, 4, 5, 8, 16, 64) if size % d == 0]))
        size //= dims[-1]
    dims.insert(g.rng.randint(0, len(dims)), size)
    return tuple(dims)


@move()
def broadcast(g: Draft, x: Instruction) -> Instruction:
    rank = x.shape.rank + g.rng.choice((1, 1, 2))
    axes = g.rng.sample(range(rank), x.shape.rank)
    axes = sorted(axes) if g.chance(0.85) else axes
    dims = tuple(x.dims[axes.index(axis)] if axis in axes else some_size(g) for axis in range(rank))
    return b.broadcast(x, dims, axes)


@move()
def reshape(g: Draft, x: Instruction) -> Instruction:
    return b.reshape(x, factors(g, x.shape.size))


@move(rank=2)
def transpose(g: Draft, x: Instruction) -> Instruction:
    return b.make("transpose", x, dimensions=g.shuffled(x.shape.rank))


@move(rank=1)
def reverse(g: Draft, x: Instruction) -> Instruction:
    return b.make("reverse", x, dimensions=g.axes(x.shape.rank))


@move(rank=1)
def slice_(g: Draft, x: Instruction) -> Instruction:
    ranges = [Range(0, size) for size in x.dims]
    for axis in g.axes(x.shape.rank):
        size = x.dims[axis]
        start = g.rng.randint(0, size // 2)
        limit = size if g.chance(0.4) else g.rng.randint(min(start + g.chance(0.98), size), size)
        ranges[axis] = Range(start, limit, g.rng.choice((1, 1, 1, 2, 2, 3)))
    return b.make("slice", x, slice=tuple(ranges))


@move(rank=1)
def pad(g: Draft, x: Instruction) -> Instruction | None:
    padding = [Padding()] * x.shape.rank
    for axis in g.axes(x.shape.rank):
        low, high = (g.rng.choice((0, 0, 1, 1, 2, 3, -1, -1, -2)) for _ in range(2))
        padding[axis] = Padding(low, high, g.rng.choice((0, 0, 0, 1, 2)))
    if any(p.padded(size) < min(size, 1) for p, size in zip(padding, x.dims, strict=True)):
        return None
    filler = b.scalar(0, x.type) if g.chance(0.5) else g.partner(x, Shape(x.type))
    return b.make("pad", x, filler, padding=tuple(padding))


@move(rank=1)
def concatenate(g: Draft, x: Instruction) -> Instruction:
    axis, parts = g.rng.randrange(x.shape.rank), [x]
    for _ in range(g.rng.choice((1, 1, 1, 2, 3))):
        size = x.dims[axis] if g.chance(0.6) else g.rng.choice((0, 1, 1, 2, 3, 4))
        part = g.partner(x, x.shape.with_dims((*x.dims[:axis], size, *x.dims[axis + 1 :])))
        parts.insert(g.rng.randint(0, len(parts)), part)
    return b.make("concatenate", *parts, dimensions=(axis,))


@move()
def passthrough(g: Draft, x: Instruction) -> Instruction:
    opcode = g.rng.choice(("copy", "opt-barrier", "tuple", "bitcast"))
    if opcode == "tuple":
        return b.element(b.make("tuple", g.partner(x), x), 1)
    if opcode != "bitcast":
        return b.make(opcode, x)
    laid_out = replace(b.make("copy", x), shape=replace(x.shape, layout=g.shuffled(x.shape.rank)))
    dims = factors(g, x.shape.size)
    return b.make("bitcast", laid_out, shape=Shape(x.type, dims, layout=g.shuffled(len(dims))))
