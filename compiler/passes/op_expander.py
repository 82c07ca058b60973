"""Spells out bitcast, topk, scan and mulhi in simpler ops."""

from collections.abc import Sequence

from compiler.hlo import builder as b
from compiler.hlo.ir import Instruction, Module
from compiler.hlo.releases import mulhi
from compiler.hlo.rewrite import inline, rewrite_module
from compiler.hlo.shape import Shape, inverse, pick
from compiler.hlo.types import S32


def bitcast(i: Instruction) -> Instruction:
    (x,), order = i.operands, i.shape.major_to_minor
    memory = b.transpose(x, x.shape.major_to_minor)
    if x.type.bits < i.type.bits:
        memory = b.reshape(memory, (i.shape.size, i.type.bits // x.type.bits))
    memory = b.bitcast_convert(memory, i.type)
    return b.transpose(b.reshape(memory, pick(i.dims, order)), inverse(order))


def topk(i: Instruction) -> Instruction:
    (x,), direction = i.operands, "GT" if i.attrs["largest"] else "LT"
    last, order = x.shape.rank - 1, "TOTALORDER" if x.type.is_float else None
    before = b.computation(
        "before",
        [Shape(x.type)] * 2 + [Shape(S32)] * 2,
        lambda p, q, *_: b.make("compare", p, q, direction=direction, type=order),
    )
    places = b.iota(x.shape.with_type(S32), last)
    ranked = b.make("sort", x, places, dimensions=(last,), is_stable=True, to_apply=before)
    return b.make("tuple", *(b.slice_axis(part, last, 0, i.attrs["k"]) for part in b.elements(ranked)))


def _starts(x: Instruction, axis: int, k: Instruction) -> list[Instruction]:
    return [k if other == axis else b.scalar(0, k.type) for other in range(x.shape.rank)]


def take(x: Instruction, axis: int, k: Instruction) -> Instruction:
    """The slice at run-time position `k`, of size 1 along `axis`."""
    sizes = tuple(1 if other == axis else size for other, size in enumerate(x.dims))
    return b.make("dynamic-slice", x, *_starts(x, axis, k), dynamic_slice_sizes=sizes)


def put(x: Instruction, axis: int, k: Instruction, update: Instruction) -> Instruction:
    sizes = (1 if other == axis else size for other, size in enumerate(x.dims))
    return b.make("dynamic-update-slice", x, b.reshape(update, sizes), *_starts(x, axis, k))


def scan(i: Instruction) -> Instruction:
    count, axis, body = len(i.operands) - i.attrs["num_carries"], i.attrs["dimensions"][0], i.called()[0]
    shapes = i.shape.elements if i.shape.is_tuple else (i.shape,)
    stacked = [b.full(0, shape) for shape in shapes[: len(shapes) - i.attrs["num_carries"]]]
    length, held = i.operands[0].dims[axis], count + len(stacked)

    def step(k: Instruction, *state: Instruction) -> Sequence[Instruction]:
        k = b.make("subtract", b.scalar(length - 1, S32), k) if i.attrs["is_reverse"] else k
        pairs = zip(state[:count], body.parameters, strict=False)
        slices = [b.reshape(take(x, axis, k), parameter.dims) for x, parameter in pairs]
        parts = b.elements(inline(body, [*slices, *state[held:]]))
        outputs = [put(x, axis, k, part) for x, part in zip(state[count:held], parts, strict=False)]
        return [*state[:count], *outputs, *parts[len(stacked) :]]

    state = [*i.operands[:count], *stacked, *i.operands[count:]]
    return b.pack((b.counted_loop(S32, length, state, step) if length else state)[count:])


EXPANSIONS = {"bitcast": bitcast, "topk": topk, "scan": scan, "mulhi": mulhi}


def run(module: Module) -> Module:
    return rewrite_module(module, lambda i: EXPANSIONS[i.opcode](i) if i.opcode in EXPANSIONS else None)
