"""Makes a program return values from inside it, also from its loops and branches."""

import random
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from compiler.hlo import builder as b
from compiler.hlo.ir import Computation, Instruction, Module
from compiler.hlo.ops import OPS, Family
from compiler.hlo.ops.control import branches
from compiler.hlo.shape import Shape, tuple_shape
from compiler.hlo.types import S32, Array
from fuzzer.check.model.pieces import standalone
from fuzzer.check.model.rounding import is_decision, rounds
from fuzzer.check.model.trace import Observations, Path, Trace

_BYTES = 256 << 20  # of all probes together
_MOST = 600  # of the values that compilers store anyway, and again of the others
_SPARE_SLOTS = 2  # for a loop that runs longer than the reference's
_Taps = list[tuple[Path, Instruction]]


def _executed(computation: Computation) -> Iterator[Instruction]:
    for i in computation.live:
        if i.opcode in ("while", "conditional"):
            for inner in [i.attrs["body"]] if i.opcode == "while" else branches(i):
                yield from _executed(inner)
        elif i.operands and i.opcode not in ("tuple", "broadcast"):
            yield i


def _is_materialized(i: Instruction) -> bool:
    """Compilers keep these results in memory anyway, so that returning them seldom changes the code."""
    if i.opcode == "get-tuple-element":
        return i.operands[0].opcode in ("while", "conditional") and i.shape.is_array
    return OPS[i.opcode].family in (Family.LINALG, Family.REDUCTION) or i.opcode in ("gather", "custom-call")


def _crossing(module: Module) -> set[Instruction]:
    """What goes into or comes out of a loop's body or a branch, but for the arrays that a scan fills."""
    crossing: set[Instruction] = set()
    for i in module.all_instructions():
        if i.opcode in ("while", "conditional"):
            for x in (*i.operands, *(callee.root for callee in i.called())):
                crossing.update(x.operands if x.opcode == "tuple" else [x])
    return {i for i in crossing if i.type.is_inexact and i.opcode != "dynamic-update-slice"}


def _computed(module: Module, trace: Trace) -> list[Instruction]:
    executed = (i for i in dict.fromkeys(_executed(module.entry)) if trace.executions[i])
    return [i for i in executed if i.opcode != "get-tuple-element" or _is_materialized(i)]


def _affordable(wanted: Sequence[Instruction], trace: Trace) -> frozenset[Instruction]:
    """Probes cost time to compile, and memory for each time that they are reached."""

    def spaced(some: Sequence[Instruction]) -> Sequence[Instruction]:
        return some[:: len(some) // _MOST + 1]

    def cost(i: Instruction) -> int:
        return i.shape.bytes * trace.executions[i]

    stored = [i for i in wanted if _is_materialized(i)]
    others = [i for i in wanted if not _is_materialized(i)]
    chosen, left = [], _BYTES
    for i in [*sorted(spaced(stored), key=cost), *sorted(spaced(others), key=cost)]:
        if cost(i) <= left:
            chosen.append(i)
            left -= cost(i)
    return frozenset(chosen)


def every_value(module: Module, trace: Trace) -> frozenset[Instruction]:
    return _affordable(_computed(module, trace), trace)


def plans(module: Module, trace: Trace, every_rounding: bool) -> Iterator[frozenset[Instruction]]:
    """Sets of values to probe. A probe may hide the bug by changing fusion, so later sets are sparser."""
    computed = _computed(module, trace)
    stored = _crossing(module).union(filter(_is_materialized, computed))
    heavy = [i for i in computed if i in stored]
    first = [i for i in computed if i in stored or is_decision(i) or (every_rounding and rounds(i))]
    # Libraries fuse a product with the sum after it. Probing only one kind leaves such a pair whole.
    by_kind = (
        [i for i in heavy if OPS[i.opcode].family is not kind] for kind in (Family.LINALG, Family.REDUCTION)
    )
    sets = [first, heavy, *by_kind]
    draws = random.Random(0)
    for share in (2, 2, 4, 4, 8):
        pool = heavy if len(heavy) >= 2 * share else computed
        sets.append(draws.sample(pool, -(-len(pool) // share)))
    yield from dict.fromkeys(_affordable(wanted, trace) for wanted in [*sets, computed, []])


@dataclass(frozen=True)
class Probed:
    """A module that gives the original's results, and then the probes' values."""

    module: Module
    results: Sequence[int]  # where each of the original's results is
    probes: Sequence[tuple[Path, int]]

    @staticmethod
    def of(module: Module, chosen: Collection[Instruction], trace: Trace) -> "Probed":
        entry = module.entry
        ends = entry.root.operands if entry.root.opcode == "tuple" else [entry.root]
        root, taps = _Tapper({*chosen, *ends}, trace).rebuild(entry, entry.parameters)
        results = b.leaves(root)
        places = {x: k for k, x in enumerate(dict.fromkeys([*results, *(x for _, x in taps)]))}
        entry = Computation.of(entry.name, b.make("tuple", *places), entry.parameters)
        return Probed(
            standalone(module, entry), [places[x] for x in results], [(path, places[x]) for path, x in taps]
        )

    def observations(self, outputs: Sequence[Array]) -> Observations:
        found: dict[Path, list[Array]] = {}
        for path, place in self.probes:
            found.setdefault(path, []).append(outputs[place])
        return found


class _Tapper:
    def __init__(self, chosen: Collection[Instruction], trace: Trace) -> None:
        self._chosen, self._trace = chosen, trace

    def rebuild(
        self, computation: Computation, arguments: Sequence[Instruction]
    ) -> tuple[Instruction, _Taps]:
        """The computation's root on these arguments, and what holds each probe's values."""
        new = dict(zip(computation.parameters, arguments, strict=True))
        taps: _Taps = []
        for i in computation.live:
            if i in new:
                continue
            new[i] = i.with_operands(new[operand] for operand in i.operands)
            if i.opcode in ("while", "conditional"):
                if any(inner in self._chosen for callee in i.called() for inner in _executed(callee)):
                    new[i], inner_taps = (self._loop if i.opcode == "while" else self._branch)(i, new[i])
                    taps += inner_taps
                continue
            if i.opcode == "get-tuple-element" and new[i].operands[0].opcode == "tuple":
                new[i] = new[i].operands[0].operands[i.attrs["index"]]
            if i in self._chosen and all(leaf.is_array for leaf in i.shape.leaves()):
                taps += [((i,), leaf) for leaf in b.leaves(new[i])]
        return new[computation.root], taps

    def _loop(self, original: Instruction, loop: Instruction) -> tuple[Instruction, _Taps]:
        """The state gains a counter, and for each probe an array with a slot for every iteration."""
        body, condition = loop.attrs["body"], loop.attrs["condition"]
        slots = self._trace.trip_counts[original] + _SPARE_SLOTS
        _, inner = self.rebuild(body, body.parameters)
        logs = [x.shape.with_dims((slots, *x.dims)) for _, x in inner]
        own = _parts(loop.operands[0])
        start = b.make("tuple", *own, b.scalar(0, S32), *(b.full(0, shape) for shape in logs))

        def own_state(parts: Sequence[Instruction]) -> Instruction:
            return b.make("tuple", *parts[: len(own)]) if loop.shape.is_tuple else parts[0]

        def step(state: Instruction) -> Instruction:
            parts = b.elements(state)
            count, zero = parts[len(own)], b.scalar(0, S32)
            root, taps = self.rebuild(body, [own_state(parts)])
            written = [
                b.make("dynamic-update-slice", log, b.reshape(x, (1, *x.dims)), count, *[zero] * len(x.dims))
                for log, (_, x) in zip(parts[len(own) + 1 :], taps, strict=True)
            ]
            return b.make("tuple", *_parts(root), b.make("add", count, b.scalar(1, S32)), *written)

        def going(state: Instruction) -> Instruction:
            return _Tapper((), self._trace).rebuild(condition, [own_state(b.elements(state))])[0]

        shape = _without_layouts(start.shape)
        longer = b.make(
            "while",
            start,
            condition=b.computation(condition.name, [shape], going),
            body=b.computation(body.name, [shape], step),
        )
        kept = tuple(pair for pair in loop.annotations if pair[0] != "sharding")
        parts = b.elements(replace(longer, name=loop.name, annotations=kept))
        paths = [(original,), *((original, *path) for path, _ in inner)]
        return own_state(parts), list(zip(paths, parts[len(own) :], strict=True))

    def _branch(self, original: Instruction, choice: Instruction) -> tuple[Instruction, _Taps]:
        """Each branch also gives its own probes, and zeros for the others'."""
        built = [self.rebuild(branch, branch.parameters) for branch in branches(choice)]

        def extended(number: int, branch: Computation) -> Computation:
            extra = [
                x if k == number else b.full(0, _without_layouts(x.shape))
                for k, (_, taps) in enumerate(built)
                for _, x in taps
            ]
            return Computation.of(branch.name, b.make("tuple", built[number][0], *extra), branch.parameters)

        new = iter([extended(number, branch) for number, branch in enumerate(branches(choice))])
        attrs: dict[str, Any] = {
            name: next(new) if type(value) is Computation else value and tuple(new)
            for name, value in choice.attrs.items()
        }
        result, *extra = b.elements(b.make("conditional", *choice.operands, **attrs))
        paths = [(original, k, *path) for k, (_, taps) in enumerate(built) for path, _ in taps]
        return result, list(zip(paths, extra, strict=True))


def _parts(state: Instruction) -> list[Instruction]:
    return b.elements(state) if state.shape.is_tuple else [state]


def _without_layouts(shape: Shape) -> Shape:
    if shape.is_tuple:
        return tuple_shape(map(_without_layouts, shape.elements))
    return Shape(shape.type, shape.dims)
