"""Runs the reference with its noise, optionally following values that a target computed on the way."""

import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from compiler.hlo.ir import Computation, Instruction, Module
from compiler.hlo.ops.control import branches
from compiler.hlo.shape import flatten
from compiler.hlo.types import Array, type_of
from compiler.interpreter.context import Value
from fuzzer.check.model.counting import require_end
from fuzzer.check.model.noise import Noise
from fuzzer.check.model.rounding import Rounder, first_row, is_decision, map_leaves

# The way to an instruction: each loop around it, each conditional with its branch's number, and itself.
Path = tuple[Instruction | int, ...]
# What the target computed, with a leading axis for the iterations of each enclosing loop. For a loop
# itself, it is the trip count.
Observations = Mapping[Path, Sequence[Array]]
_KEPT_SITES = 6
_LONG_LOOP = 4  # iterations, after which it pays to ask whether the loop ends at all
_REPORT_SECONDS = 1


@dataclass(frozen=True)
class Frame:
    """One execution of a computation."""

    path: Path = ()
    iterations: tuple[int, ...] = ()
    outer: "tuple[Frame, Instruction] | None" = None  # the loop or conditional that runs it
    values: dict[Instruction, Value] = field(default_factory=dict)  # the reference's, if it is following


@dataclass(frozen=True)
class Site:
    """A value that departs from what the target's own earlier values lead to."""

    frame: Frame
    instruction: Instruction
    excess: float


class Trace:
    """One run of a module whose calls are inlined.

    Each observed value is compared with the reference's, and then takes its place. So the noise starts
    afresh there, and a fault shows only where it arises.
    """

    def __init__(
        self,
        module: Module,
        arguments: Sequence[Array],
        observed: Observations | None = None,
        rounder: Rounder | None = None,
        report: Callable[[str], None] = lambda _: None,
    ) -> None:
        self._report, self._reported = report, time.monotonic()
        self._rounder, self._observed = rounder or Rounder(), observed or {}
        self.executions: Counter[Instruction] = Counter()
        self.trip_counts: Counter[Instruction] = Counter()  # the most, of each loop
        self.ties: Counter[Instruction] = Counter()  # elements that the target decided the other way
        self._sites: dict[Instruction, Site] = {}
        self.departures = 0  # instructions that depart, of which only the worst are kept as sites
        self.reads_nan_bits = False  # which no spec fixes, and no noise accounts for
        leaves = (x[None] for x in arguments)
        nested = [parameter.shape.nest(leaves) for parameter in module.entry.parameters]
        self.frame = Frame()
        with np.errstate(all="ignore"):
            self.results = [Noise(x) for x in flatten(self._call(module.entry, nested, self.frame))]

    @property
    def sites(self) -> list[Site]:
        """The worst first."""
        return sorted(self._sites.values(), key=lambda site: -site.excess)

    def _call(self, computation: Computation, arguments: Sequence[Value], frame: Frame) -> Value:
        values = dict(zip(computation.parameters, arguments, strict=True))
        for i, dying in computation.last_uses.items():
            if i not in values:
                values[i] = self._evaluate(i, [values[operand] for operand in i.operands], frame)
            self.executions[i] += 1
            if self._observed:
                frame.values[i] = map_leaves(_detached, values[i])
            for operand in dying:
                del values[operand]
            if time.monotonic() > self._reported + _REPORT_SECONDS:
                self._report(f"running the reference: {self.executions.total():,} ops so far")
                self._reported = time.monotonic()
        return values[computation.root]

    def _evaluate(self, i: Instruction, operands: Sequence[Value], frame: Frame) -> Value:
        if i.opcode == "while":
            return self._loop(i, operands[0], frame)
        if i.opcode == "conditional":
            selector, last = operands[0][0], len(operands) - 2
            number = int(not selector) if selector.dtype == bool else int(selector)
            number = number if 0 <= number <= last else last
            inner = Frame((*frame.path, i, number), frame.iterations, (frame, i))
            return self._call(branches(i)[number], [operands[1 + number]], inner)
        if i.opcode == "bitcast-convert" and i.operands[0].type.is_float:
            self.reads_nan_bits |= bool(np.isnan(operands[0][:1]).any())
        value = self._rounder.evaluate(i, operands)
        seen = self._seen(i, frame)
        return value if seen is None else self._follow(i, operands, value, seen, frame)

    def _seen(self, i: Instruction, frame: Frame) -> list[Array] | None:
        arrays = self._observed.get((*frame.path, i)) if self._observed else None
        if arrays is None or any(k < 0 for k in frame.iterations):
            return None
        if any(k >= slots - 1 for k, slots in zip(frame.iterations, arrays[0].shape, strict=False)):
            return None  # the last slot takes every iteration that has none of its own
        return [np.asarray(x[frame.iterations]) for x in arrays]

    def _loop(self, i: Instruction, state: Value, frame: Frame) -> Value:
        seen, trips = self._seen(i, frame), 0
        their_trips = int(seen[0]) if seen else 0
        unobserved = Frame((*frame.path, i), (-1,))
        while self._call(i.attrs["condition"], [state], unobserved)[0]:
            self._rounder.interpreter.take_step()
            if trips == _LONG_LOOP and i not in self.trip_counts:
                require_end(i, first_row(state), self._rounder.interpreter.step_limit)
            iteration = trips if trips < their_trips else -1
            inner = Frame((*frame.path, i), (*frame.iterations, iteration), (frame, i))
            state, trips = self._call(i.attrs["body"], [state], inner), trips + 1
        self.trip_counts[i] = max(self.trip_counts[i], trips)
        if seen and trips != their_trips:
            self._depart(Site(frame, i, np.inf))
        return state

    def _follow(
        self, i: Instruction, operands: Sequence[Value], value: Value, seen: Sequence[Array], frame: Frame
    ) -> Value:
        pairs = list(zip(map(Noise, flatten(value)), seen, strict=True))
        excess = max(noise.excess(actual) for noise, actual in pairs)
        if excess > 1 and is_decision(i):
            ties = self._rounder.near_ties(i, operands)
            excess = max(n.excess(x, excused=tied) for (n, x), tied in zip(pairs, ties, strict=True))
            self.ties[i] += int(np.count_nonzero((pairs[-1][0].value != seen[-1]) & ties[-1]))
        if excess > 1:
            self._depart(Site(frame, i, excess))
        return i.shape.nest(self._anchored(noise.rows, actual) for noise, actual in pairs)

    def _anchored(self, rows: Array, actual: Array) -> Array:
        """The target's own users of a value may have seen it before its last rounding."""
        if len(rows) == 1 or not type_of(rows).is_inexact:
            return actual[None]
        return self._rounder.nudged(actual[None], where=(rows != rows[:1]).any(axis=0, keepdims=True))

    def _depart(self, site: Site) -> None:
        known = self._sites.get(site.instruction)
        self.departures += known is None
        if known is None or site.excess > known.excess:
            self._sites[site.instruction] = site
        if len(self._sites) > _KEPT_SITES:
            del self._sites[self.sites[-1].instruction]


def _detached(x: Array) -> Array:
    """The reference's row, without keeping the others alive."""
    return x if len(x) == 1 else first_row(x).copy()
