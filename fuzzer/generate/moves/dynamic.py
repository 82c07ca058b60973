"""A few ordinary moves on an array that has a bounded dynamic dimension."""

import math
from dataclasses import replace

from compiler.hlo import builder as b
from compiler.hlo.ir import Instruction, post_order
from compiler.hlo.ops import OPS, Family
from compiler.hlo.ops.dynamic import dynamic_places, links, takes_its_sizes
from compiler.hlo.shape import Shape
from compiler.hlo.term import Term
from compiler.hlo.types import S32
from fuzzer.generate.draft import MOVES, Draft, move

_MOVES = """convert integer_binary float_binary float_unary select extreme compare broadcast reshape transpose
    reverse slice pad concatenate reduce reduce position_of reduce_window reduce_window cumulative sort map
    dot dot convolution computed_gather""".split()


def _with_size(x: Instruction, axis: int, size: Instruction) -> Instruction:
    return b.make("set-dimension-size", x, size, shape=x.shape.with_dynamic([axis]), dimensions=(axis,))


def _size_of(x: Instruction, axis: int) -> Instruction:
    return b.make("get-dimension-size", x, dimensions=(axis,))


def _reshaped_bounds(source: Shape, result: Shape) -> Shape:
    """The result's axis that starts where the operand's dynamic one does, and holds all of it."""
    (axis, *_), sizes = source.dynamic, result.dims
    before = math.prod(source.dims[:axis])
    fitting = [
        k for k, size in enumerate(sizes) if math.prod(sizes[:k]) == before and size % source.dims[axis] == 0
    ]
    return result.with_dynamic(fitting[:1])


def _on_dynamic(i: Instruction, operands: list[Instruction]) -> Instruction | None:
    """`i` on operands of which some are dynamic. Those that must match them get the same sizes."""
    if not any(x.shape.is_dynamic for x in operands):
        return i.with_operands(operands)
    if i.opcode in ("tuple", "get-tuple-element"):
        return b.remake(i, *operands)
    if OPS[i.opcode].family is Family.CONTROL:
        return None
    dynamic = dynamic_places(i.with_operands(operands))
    for link in links(i):
        if sized := [place for place in link.places if place in dynamic]:
            size = _size_of(operands[sized[0][0]], sized[0][1])
            for k, axis in (place for place in link.places if place not in dynamic):
                operands[k] = _with_size(operands[k], axis, size)
    shape = _reshaped_bounds(operands[0].shape, i.shape) if i.opcode == "reshape" else i.shape
    if not takes_its_sizes(replace(i, shape=shape, operands=tuple(operands))):
        return None
    return b.make(i.opcode, *operands, shape=shape, **i.attrs)


def _made_static(x: Instruction) -> Instruction:
    """`x` at its bounds, with zeros past its live elements."""
    whole = x
    for axis in x.shape.dynamic:
        whole = b.make("set-dimension-size", whole, b.scalar(x.dims[axis], S32), dimensions=(axis,))
    for axis in x.shape.dynamic:
        is_live = b.compare("LT", b.iota(Shape(S32, x.dims), axis), b.broadcast(_size_of(x, axis), x.dims))
        whole = Term(whole).where(Term(is_live), 0).i
    return whole


@move(rank=1)
def dynamic_dimension(g: Draft, x: Instruction) -> Instruction | None:
    """The moves are made on the static array, and then repeated on the dynamic one.

    They go in a computation of their own, whose result is static, so that other moves never meet them.
    """
    axis = g.rng.randrange(x.shape.rank)
    if x.dims[axis] < 2 or not x.shape.size:
        return None
    size = g.argument(Shape(S32), g.integers(Shape(S32), 0 if g.chance(0.2) else 1, x.dims[axis]))

    def build(inner: Draft, static: Instruction, live: Instruction) -> Instruction:
        inner.pool.remove(live)
        repeated: dict[Instruction, Instruction | None] = {static: _with_size(static, axis, live)}
        last = repeated[static]
        for _ in range(g.rng.choice((1, 2, 2, 3, 4))):
            moves = (MOVES[name] for name in _MOVES)
            usable = [m for m in moves if static.type.kind in m.kinds and static.shape.rank >= m.rank]
            new = g.rng.choice(usable).build(inner, static)
            if new is None or not inner.accept(new):
                continue
            for i in (i for i in post_order([new]) if i not in repeated):
                operands = [y for y in map(repeated.__getitem__, i.operands) if y]
                repeated[i] = _on_dynamic(i, operands) if len(operands) == len(i.operands) else None
            if repeated[new]:
                static, last = new, repeated[new]
        assert last
        return _made_static(last)

    return b.make("call", x, size, to_apply=g.body("bounded", [x, size], build))
