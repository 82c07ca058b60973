"""Reduction passes that remove instructions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from compiler.hlo import builder as b
from compiler.hlo.ir import Computation, Instruction, Module, post_order
from compiler.hlo.ops import OPS, Family
from compiler.hlo.ops.control import branches
from compiler.hlo.rewrite import inline, rewrite_module
from compiler.hlo.shape import Shape
from compiler.interpreter.context import Value
from compiler.passes import algebraic_simplifier, cse, dce
from fuzzer.check.model.pieces import flattened
from fuzzer.reduce.edit import Editor, Proposal, chunks
from fuzzer.reduce.order import OP_ORDER
from fuzzer.targets.trial import Trial

_TABLE = 4096  # the most elements that are written out as a constant
_NEAR = 3  # how many steps back a replacement is looked for


def _bare(i: Instruction) -> Instruction | None:
    kept = tuple(
        pair for pair in i.annotations if OPS[i.opcode].family is Family.OPAQUE and pair[0] != "metadata"
    )
    return replace(i, annotations=kept) if kept != i.annotations else None


def _without_layout(i: Instruction) -> Instruction | None:
    def plain(shape: Shape) -> Shape:
        return Shape(shape.type, shape.dims, tuple(map(plain, shape.elements)))

    return replace(i, shape=plain(i.shape)) if i.shape.text() != str(i.shape) else None


def _see_through_tuples(module: Module) -> Module:
    def rule(i: Instruction) -> Instruction | None:
        return algebraic_simplifier.element_of_tuple(i) if i.opcode == "get-tuple-element" else None

    return rewrite_module(module, rule)


def tidy(e: Editor) -> Iterator[Proposal]:
    """Whole-module changes that rarely matter to a bug."""

    def unannotated(module: Module) -> Module:
        kept = (("is_scheduled", "true"),) * module.is_scheduled
        return Module(module.name, rewrite_module(module, _bare).entry, kept)

    changes: list[Callable[[Module], Module]] = [
        dce.run,
        unannotated,
        lambda m: Module(m.name, m.entry, (), m.stack_frames),
        lambda m: rewrite_module(m, _without_layout),
        lambda m: _see_through_tuples(flattened(m)),
    ]
    changes += [algebraic_simplifier.run, cse.run] if e.is_runnable else []
    for change in changes:
        yield partial(lambda change: e.with_module(change(e.module)), change)


def outputs(e: Editor) -> Iterator[Proposal]:
    root = e.entry.root
    if root.opcode == "tuple":
        for kept in chunks(root.operands):
            yield partial(e.with_root, b.pack(kept))
        for dropped in root.operands if len(root.operands) > 2 else ():
            yield partial(e.with_root, b.pack([x for x in root.operands if x is not dropped] or [dropped]))


def earlier_root(e: Editor) -> Iterator[Proposal]:
    """Ever nearer the end, so that a long tail goes in a few steps."""
    worked = [i for i in e.entry.live[:-1] if i.operands and i.opcode != "broadcast"]
    tried: set[int] = set()
    for part in range(1, len(worked).bit_length() + 1):
        centre = len(worked) - (len(worked) >> part) - 1
        for place in range(max(centre - 1, 0), min(centre + 2, len(worked))):
            if place not in tried:
                tried.add(place)
                yield partial(e.with_root, worked[place])
    for place, i in enumerate(worked) if len(worked) <= 24 else ():
        if place not in tried:
            yield partial(e.with_root, i)


def cut(e: Editor, chosen: Sequence[Instruction], as_constants: bool = False) -> Trial | None:
    """Each of `chosen` becomes a parameter, or a constant, that holds its traced value."""
    given: dict[Instruction, Value] = {}
    gone = set(chosen)

    def rule(i: Instruction, _: Instruction) -> Instruction | None:
        if i not in gone:
            return None
        if not as_constants:
            return e.as_parameter(i, given)
        fits = e.has_inputs and i.shape.is_array and i.shape.size <= _TABLE
        return b.constant(e.traced[i][0, ...].copy()) if fits else None

    return e.substituted(e.entry, rule, given)


def _cuttable(e: Editor) -> list[Instruction]:
    return [i for i in e.entry.live[:-1] if i.operands and i.shape.is_array]


def cut_prefix(e: Editor) -> Iterator[Proposal]:
    worked = _cuttable(e)
    for part in reversed(range(1, len(worked).bit_length())):
        yield partial(cut, e, worked[: len(worked) - (len(worked) >> part)])
    for chunk in chunks(worked, smallest=4):
        yield partial(cut, e, chunk)


def cut_each(e: Editor) -> Iterator[Proposal]:
    for i in reversed(_cuttable(e)):
        yield partial(cut, e, [i])
        if not any(x.opcode == "parameter" for x in post_order([i])[:64]):
            yield partial(cut, e, [i], as_constants=True)


def any_root(e: Editor) -> Iterator[Proposal]:
    """A last change of type may only be there to give the bug a value of that type, which any op can."""
    root = e.entry.root
    given: dict[Instruction, Value] = {}

    def rule(i: Instruction, _: Instruction) -> Instruction | None:
        return b.make("negate", e.as_parameter(i, given)) if i is root else None

    if root.opcode in ("convert", "bitcast-convert"):
        yield partial(e.substituted, e.entry, rule, given)


def constants_to_parameters(e: Editor) -> Iterator[Proposal]:
    for i in e.entry.live[:-1]:
        if i.opcode in ("constant", "iota"):
            yield partial(cut, e, [i])


def _same_shaped_sources(i: Instruction) -> list[Instruction]:
    found, level = [], list(i.operands)
    for _ in range(_NEAR):
        found += [x for x in level if x.shape == i.shape]
        level = list(dict.fromkeys(y for x in level for y in x.operands))[:16]
    return list(dict.fromkeys(found))


def bypass_runs(e: Editor) -> Iterator[Proposal]:
    """Many instructions at once give way to the operand with the longest history."""
    for computation in reversed(e.module.computations):
        depth: dict[Instruction, int] = {}
        for i in computation.live:
            depth[i] = 1 + max((depth[x] for x in i.operands), default=0)
        source = {
            i: max(near, key=depth.__getitem__) for i in computation.live if (near := _same_shaped_sources(i))
        }
        for chunk in chunks(list(source), smallest=3):
            yield partial(_bypass, e, computation, {i: source[i] for i in chunk})


def _bypass(e: Editor, computation: Computation, source: dict[Instruction, Instruction]) -> Trial:
    new: dict[Instruction, Instruction] = {}

    def rule(i: Instruction, current: Instruction) -> Instruction:
        new[i] = new[source[i]] if i in source else current
        return new[i]

    return e.substituted(computation, rule)


def bypass_each(e: Editor) -> Iterator[Proposal]:
    for computation, i in e.instructions():
        near = _same_shaped_sources(i)[:4]
        if not i.operands and i.shape.is_array:  # two sources of one shape may be one
            near = [
                x
                for x in computation.live[: computation.live.index(i)]
                if x.shape == i.shape and not x.operands
            ][:2]
        for source in near:
            yield partial(_bypass, e, computation, {i: source})


def _simpler_forms(i: Instruction, inside: bool) -> Iterator[Callable[[Instruction], Instruction | None]]:
    family = OPS[i.opcode].family
    if i.opcode in ("call", "fusion"):
        yield lambda x: inline(x.called()[0], x.operands)
    if i.opcode == "while":
        yield lambda x: inline(x.attrs["body"], x.operands)
        yield lambda x: inline(x.attrs["body"], [inline(x.attrs["body"], x.operands)])
    for k in range(len(i.operands) - 1) if i.opcode == "conditional" else ():
        yield partial(lambda k, x: inline(branches(x)[k], [x.operands[k + 1]]), k)
    if i.opcode == "get-tuple-element":
        yield algebraic_simplifier.element_of_tuple
        yield _one_of_variadic
    if i.opcode in ("reduce", "reduce-window", "scatter") and i.shape.is_array:
        for opcode in ("add", "maximum"):
            yield partial(
                lambda opcode, x: b.remake(x, *x.operands, to_apply=b.reducer(opcode, x.type)), opcode
            )
    if inside and i.operands and i.shape.is_array:
        yield lambda x: b.full(1, x.shape)
    if family is Family.ELEMENTWISE and i.opcode not in OP_ORDER[2:4] and i.type is i.operands[-1].type:
        yield (
            lambda x: (
                b.make("add", *x.operands[-2:]) if len(x.operands) > 1 else b.make("negate", *x.operands)
            )
        )
    for k, operand in enumerate(i.operands) if family is not Family.CONTROL else ():
        # What only changed the type or the place of the values may be all that matters of `i`.
        if (
            operand.shape != i.shape
            and operand.shape.size == i.shape.size
            and i.shape.is_array
            and len(i.operands) > 1
        ):
            yield partial(lambda k, x: b.convert(b.reshape(x.operands[k], x.dims), x.type), k)


def _one_of_variadic(i: Instruction) -> Instruction | None:
    source, k = i.operands[0], int(i.attrs["index"])
    if source.opcode != "reduce":
        return None
    count, body = len(source.operands) // 2, source.attrs["to_apply"]

    def alone(total: Instruction, x: Instruction) -> Instruction:
        others = [b.full(0, p.shape) for p in body.parameters]
        others[k], others[count + k] = total, x
        return b.elements(inline(body, others))[k]

    apply = b.computation(body.name, [Shape(i.type)] * 2, alone)
    return b.make("reduce", *source.operands[k::count], **{**source.attrs, "to_apply": apply})


def simplify_each(e: Editor) -> Iterator[Proposal]:
    for computation, i in e.instructions():
        for form in _simpler_forms(i, computation is not e.entry):
            yield partial(e.replacing, computation, i, form)


def _without_state(loop: Instruction, dropped: int) -> Instruction | None:
    """The loop without one element of its state, which is then zero inside and unchanged after."""
    start, shapes = b.elements(loop.operands[0]), loop.shape.elements
    smaller = b.make("tuple", *start[:dropped], *start[dropped + 1 :])

    def widened(state: Instruction, filler: Instruction) -> Instruction:
        parts = b.elements(state)
        return b.make("tuple", *parts[:dropped], filler, *parts[dropped:])

    def called(name: str, state: Instruction) -> Instruction:
        result = inline(loop.attrs[name], [widened(state, b.full(0, shapes[dropped]))])
        parts = b.elements(result)
        return result if name == "condition" else b.make("tuple", *parts[:dropped], *parts[dropped + 1 :])

    parts: dict[str, Any] = {
        name: b.computation(loop.attrs[name].name, [smaller.shape], partial(called, name))
        for name in loop.attrs
    }
    return widened(b.make("while", smaller, **parts), start[dropped])


def _untupled(e: Editor, trial: Trial) -> Trial:
    module = _see_through_tuples(trial.module)
    return Editor(trial).with_module(dce.run(cse.run(module) if e.is_runnable else module))


def signatures(e: Editor) -> Iterator[Proposal]:
    """Fewer things go into loops, calls and variadic ops."""
    for computation, i in e.instructions():
        for k in range(len(i.shape.elements)) if i.opcode == "while" else ():
            if i.shape.elements[k].is_array:
                form = partial(lambda k, x: _without_state(x, k), k)
                yield partial(lambda *edit: _untupled(e, e.replacing(*edit)), computation, i, form)
        for k in (
            range(len(i.operands))
            if i.opcode in ("call", "fusion", "map") or OPS[i.opcode].family is Family.OPAQUE
            else ()
        ):
            yield partial(e.replacing, computation, i, partial(_without_operand, k))


def _without_operand(dropped: int, i: Instruction) -> Instruction:
    operands = i.operands[:dropped] + i.operands[dropped + 1 :]
    if OPS[i.opcode].family is Family.OPAQUE:
        return i.with_operands(operands)
    (callee,), name = i.called(), "calls" if i.opcode == "fusion" else "to_apply"
    shapes = [p.shape for p in callee.parameters]
    filler = shapes.pop(dropped)
    if not filler.is_array:
        return i
    body = b.computation(
        callee.name, shapes, lambda *p: inline(callee, [*p[:dropped], b.full(0, filler), *p[dropped:]])
    )
    return b.remake(i, *operands, **{name: body})
