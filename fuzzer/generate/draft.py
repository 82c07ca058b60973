"""A computation under construction, with the value of each instruction on every input."""

import math
from collections.abc import Callable, Sequence
from random import Random
from typing import NamedTuple

import numpy as np

from compiler.hlo import builder as b
from compiler.hlo.cost import operations_of
from compiler.hlo.ir import Computation, Instruction, post_order
from compiler.hlo.shape import Dims, Shape
from compiler.hlo.types import PRED, TYPES, Array, ElementType, Kind
from compiler.interpreter.context import Value
from fuzzer.generate.policy import Policy, weighted
from fuzzer.generate.values import Flavour, draw
from fuzzer.oracle.allowed import errors, is_plain, value_of
from fuzzer.oracle.evaluator import Oracle

_STEPS = 400
_ATTEMPTS = 4  # for each instruction wanted
_TABLE = 512  # the most elements in a constant that is not a pattern
_MOST_UNDETERMINED = 0.15
_MOST_OPERATIONS = 1 << 22  # in one instruction
Builder = Callable[["Draft", Instruction], Instruction | None]


class Move(NamedTuple):
    """One way to build on a value. `build` gives None if it finds that it cannot."""

    build: Builder
    kinds: Kind
    rank: int  # the least that the value must have
    scalar: bool  # it works within a scalar computation


MOVES: dict[str, Move] = {}


def move(kinds: Kind = Kind.ANY, rank: int = 0, scalar: bool = False) -> Callable[[Builder], Builder]:
    """Register a move under the function's name, by which a profile gives it a weight."""

    def register(build: Builder) -> Builder:
        MOVES[build.__name__.rstrip("_")] = Move(build, kinds, rank, scalar)
        return build

    return register


class Draft:
    def __init__(self, rng: Random, policy: Policy, outer: "Draft | None" = None) -> None:
        self.rng, self.policy, self.profile, self.outer = rng, policy, policy.scope.profile, outer
        self.count = len(policy.integer_flavours)
        self.bits: np.random.PCG64 = outer.bits if outer else np.random.PCG64(rng.getrandbits(64))
        self.oracle = Oracle(policy.scope.freedoms, self.count, _STEPS)
        self.values: dict[Instruction, Value] = {}
        self.arguments: dict[Instruction, Array] = {}
        self.pool: list[Instruction] = []  # what later instructions may use
        self.ends: list[Instruction] = []  # the values that nothing uses yet
        self.kept: set[Instruction] = set()
        self._usable: dict[tuple[Kind, int, bool], dict[str, float]] = outer._usable if outer else {}

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def value(self, i: Instruction) -> Value:
        if i not in self.values:
            self.values[i] = self.oracle.evaluate(i, [self.value(operand) for operand in i.operands])
        return self.values[i]

    def type(self, kinds: Kind = Kind.ANY, fits: Callable[[ElementType], bool] = bool) -> ElementType | None:
        options = {t: w for t, w in self.policy.types.items() if t.kind in kinds and fits(t)}
        return weighted(self.rng, options) if options else None

    def index_type(self) -> ElementType:
        return self.type(Kind.INTEGER, lambda t: t.bits >= 8) or TYPES["s32"]

    def _flavours(self, type_: ElementType) -> tuple[Flavour, ...]:
        return self.policy.float_flavours if type_.is_inexact else self.policy.integer_flavours

    def _make_uniform(self, data: Array) -> Array:
        """Fill the last inputs with one value. On random ones, a test rarely holds everywhere or once."""
        size = data[0].size
        for row in data[self.count - self.policy.uniform_inputs :].reshape(-1, size) if size > 1 else ():
            odd, row[:] = row[-1], row[0]
            if self.chance(0.5):
                row[self.rng.choice((0, -1, self.rng.randrange(size), self.rng.randrange(size)))] = odd
        return data

    def argument(self, shape: Shape, data: Array | None = None) -> Instruction:
        """A new parameter, or where there can be none, a constant."""
        if data is None and shape.dims and shape.type.kind in Kind.NUMBER and self.chance(self.policy.iotas):
            return b.iota(shape, self.rng.randrange(shape.rank))
        if self.outer or (self.chance(self.policy.constant_arguments) and shape.size <= _TABLE):
            return self.constant(shape) if data is None else b.constant(data[0, ...])
        if data is None:
            data = self._make_uniform(draw(self.bits, shape.type, shape.dims, self._flavours(shape.type)))
        parameter = b.parameter(len(self.arguments), shape)
        self.arguments[parameter], self.values[parameter] = data, self.oracle.admit(data)
        self.oracle.arguments.add(parameter)
        return parameter

    def integers(self, shape: Shape, low: int, high: int) -> Array:
        """For every input, values in [low, high], wrapped to the type."""
        raw = self.bits.random_raw((self.count, *shape.dims)) % np.uint64(high - low + 1)
        return np.asarray((raw.astype(np.int64) + low).astype(shape.type.dtype))

    def constant(
        self, shape: Shape, like: Instruction | None = None, data: Array | None = None
    ) -> Instruction:
        """Filled from `data`, or with values that `like` takes, or from the pools."""
        form = weighted(self.rng, self.policy.constants)
        if data is None:
            flavour = self.rng.choice((Flavour.SMALL, Flavour.SMALL, None))
            if shape.type.is_integer and self.chance(self.profile.edge_constant):
                flavour = Flavour.EDGES
            flavour = self.rng.choice(self._flavours(shape.type)) if flavour is None else flavour
            data = draw(self.bits, shape.type, (min(max(shape.size, 2), _TABLE),), [flavour])
            # Only exact values are the same on every machine.
            if form == "observed" and like and like.shape.size and is_plain(seen := self.value(like)):
                data = seen[self.rng.randrange(len(seen))].reshape(-1)
        data = data.reshape(-1)
        if form in ("splat", "observed") or not 1 < shape.size <= _TABLE:
            one = data[self.rng.randrange(data.size), ...]
            return b.broadcast(b.constant(one.copy()), shape.dims)
        if form == "one_differs":
            data = data[(np.arange(shape.size) == self.rng.randrange(shape.size)) % len(data)]
        period = self.rng.choice((2, 2, 2, 3, 4)) if form == "periodic" else shape.size
        return b.constant(np.resize(data[:period], shape.dims))

    def small_constant(self, shape: Shape, low: int, high: int) -> Instruction:
        return self.constant(shape, data=self.integers(shape.with_dims([16]), low, high))

    def partner(self, x: Instruction, shape: Shape | None = None) -> Instruction:
        """Another operand to go with `x`, by default of its shape."""
        shape = shape or x.shape
        source = weighted(self.rng, self.policy.operand_sources)
        if source == "relative":
            near = [x, *x.operands, *x.operands, *(y for operand in x.operands for y in operand.operands)]
            if found := [y for y in near if y.shape == shape]:
                return self.rng.choice(found)
        if source in ("relative", "any"):
            found = [y for y in self.pool if y is not x and y.dims in (shape.dims, ())]
            same = [y for y in found if y.type is shape.type]
            if found := same if same and self.chance(self.profile.same_type_operand) else found:
                return self.fit(self.rng.choice(found), shape)
        if source == "constant":
            return self.constant(shape, x if x.type is shape.type else None)
        if shape.dims and self.chance(self.profile.broadcast_operand):
            axes = [axis for axis in range(shape.rank) if self.chance(0.4)]
            return b.broadcast(self.argument(shape.with_dims(shape.dims[a] for a in axes)), shape.dims, axes)
        return self.argument(shape)

    def fit(self, x: Instruction, shape: Shape) -> Instruction:
        """`x`, made to have `shape` by cutting or repeating it."""
        x, size = b.convert(x, shape.type), shape.size
        if not x.dims or x.dims == shape.dims:
            return b.broadcast(x, shape.dims, range(x.shape.rank))
        if x.shape.size == 0:
            return self.constant(shape)
        if x.shape.size != size:
            x = b.reshape(x, [x.shape.size])
            if (copies := math.ceil(size / x.shape.size)) > 1:
                x = b.reshape(b.broadcast(x, (copies, *x.dims), [1]), [copies * x.shape.size])
            x = b.slice_axis(x, 0, 0, size)
        return b.reshape(x, shape.dims)

    def predicate(self, x: Instruction) -> Instruction:
        """A mask of the dimensions of `x`."""
        same = [y for y in self.pool if y.dims == x.dims]
        y = self.rng.choice(same) if same and self.chance(self.profile.compare_other) else x
        if y.type is PRED:
            return y
        directions = ("EQ", "NE") if y.type.is_complex else ("LT", "GT", "LE", "GE") * 3 + ("EQ", "NE")
        other = b.full(0, y.shape) if self.chance(self.profile.compare_zero) else self.partner(y)
        return b.compare(self.rng.choice(directions), y, other)

    def _pick_move(self, x: Instruction, scalar: bool = False, preferred: str | None = None) -> str:
        key = x.type.kind, min(x.shape.rank, 2), scalar
        if key not in self._usable:
            self._usable[key] = {
                name: weight
                for name, weight in self.policy.moves.items()
                if key[0] in (m := MOVES[name]).kinds and key[1] >= m.rank and (m.scalar or not scalar)
            }
        return preferred if preferred in self._usable[key] else weighted(self.rng, self._usable[key])

    def varied(self, x: Instruction, steps: int = 1) -> Instruction:
        """A few elementwise moves on `x`, ending in its own shape."""
        y = x
        for _ in range(steps):
            new = MOVES[self._pick_move(y, scalar=True)].build(self, y)
            y = new if new and new.dims == x.dims else y
        return b.convert(y, x.type)

    def _can_judge(self, i: Instruction) -> bool:
        result = self.value(i)
        if result.size == 0:
            return True
        if not is_plain(result) and np.isinf(errors(result)).mean() > _MOST_UNDETERMINED:
            return False
        return not i.type.is_inexact or bool(np.isfinite(value_of(result)).mean() >= 0.5)

    def _hardly_varies(self, i: Instruction) -> bool:
        value = self.value(i)
        return is_plain(value) and value.size >= 8 and bool((value == value.flat[0]).mean() >= 0.95)

    def accept(self, i: Instruction, result_only: bool = False) -> bool:
        """Keep `i` if it is within the policy and the oracle can still judge it; say if it may be built on.

        A value that hardly varies would hide the work before it, so nothing is built on it. It may still
        be kept as a result, since it is what a compiler mistakes for a constant.
        """
        new = [y for y in post_order([i]) if y not in self.kept]
        scope, inner = self.policy.scope, [z for y in new for c in y.called() for z in c.instructions]
        for y in new + inner:
            too_large = y.shape.size > 4 * self.policy.largest or operations_of(y) > _MOST_OPERATIONS
            if too_large or not scope.takes(y):
                return False
        unsafe, self.oracle.steps = self.oracle.unsafe.copy(), 0
        fits = bool(new) and i.shape.size <= self.policy.largest and self._can_judge(i)
        if fits and not result_only and self._hardly_varies(i):
            fits = result_only = not self.outer and self.chance(self.profile.unused_result)
        if not fits or self.oracle.unsafe.mean() > 0.3:
            self.oracle.unsafe = unsafe
            for y in new:
                if y.opcode != "parameter":
                    self.values.pop(y, None)
            return False
        self.kept.update(new + inner)
        if result_only:
            self.ends.insert(0, i)
            return False
        used = {operand for y in new for operand in y.operands}
        self.ends = [*(y for y in self.ends if y not in used), i]
        reusable = (y for y in new if y is i or y.opcode not in ("constant", "broadcast"))
        self.pool += [y for y in reusable if y.shape.is_array]
        return True

    def grow(self, instructions: int) -> None:
        name = None
        for _ in range(_ATTEMPTS * max(instructions - len(self.kept) + 1, 3)):
            if len(self.kept) >= instructions and self.ends[-1].operands:
                return
            x = self.rng.choice(self.pool) if self.chance(self.policy.branching) else self.ends[-1]
            if x.shape.size < 2 and self.chance(self.profile.leave_scalar):
                x = self.rng.choice([y for y in self.pool if y.shape.size > 1] or [x])
            name = self._pick_move(x, preferred=name if self.chance(self.policy.repetition) else None)
            if not ((new := MOVES[name].build(self, x)) and self.accept(new)):
                name = None
            elif new.opcode == "get-tuple-element" and self.chance(self.profile.unused_result):
                others = [y for y in b.elements(new.operands[0]) if y.attrs != new.attrs]
                self.accept(self.rng.choice(others or [new]), result_only=True)

    def start(self, x: Instruction) -> None:
        self.value(x)
        self.pool.append(x)
        self.ends.append(x)
        self.kept.add(x)

    def body(self, name: str, like: Sequence[Instruction], build: Callable[..., Instruction]) -> Computation:
        """A computation whose parameters are built on as if they held the values of `like`."""
        inner = Draft(self.rng, self.policy, self)

        def with_values(*parameters: Instruction) -> Instruction:
            inner.adopt(parameters, [self.value(x) for x in like])
            return build(inner, *parameters)

        return b.computation(name, [x.shape for x in like], with_values)

    def adopt(self, instructions: Sequence[Instruction], values: Sequence[Value]) -> None:
        for x, value in zip(instructions, values, strict=True):
            self.values[x] = value
            if x.shape.is_array:
                self.start(x)

    def axes(self, rank: int, probability: float = 0.5) -> Dims:
        """At least one, if there are any."""
        chosen = tuple(axis for axis in range(rank) if self.chance(probability))
        return chosen or tuple(self.rng.sample(range(rank), min(rank, 1)))

    def shuffled(self, count: int, probability: float = 1.0) -> Dims:
        return tuple(self.rng.sample(range(count), count) if self.chance(probability) else range(count))
