"""The weights and chances of one program, drawn from its target's profile."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from random import Random
from typing import TypeVar

from compiler.hlo.ir import Instruction
from compiler.hlo.shape import Dims
from compiler.hlo.types import TYPES, ElementType
from fuzzer.generate.profile import EVEN, Profile, Weights
from fuzzer.generate.values import Flavour
from fuzzer.oracle.freedoms import STRICT, Freedoms

T = TypeVar("T")


@dataclass(frozen=True)
class Scope:
    """Which programs suit a target, and what it can take."""

    profile: Profile = EVEN
    freedoms: Freedoms = STRICT
    without_types: frozenset[str] = frozenset()
    without_ops: frozenset[str] = frozenset()
    devices: int = 1  # how many to spread each program over
    refuses: Callable[[Instruction], bool] | None = None  # for ops that it takes only in some forms

    def takes(self, i: Instruction) -> bool:
        is_listed = i.opcode in self.without_ops or i.type.name in self.without_types
        return not (is_listed or (self.refuses and self.refuses(i)))


def weighted(rng: Random, weights: Mapping[T, float]) -> T:
    return rng.choices(list(weights), list(weights.values()))[0]


_LANES = (2, 3, 4, 4, 4, 4, 4, 5, 6, 7, 8, 8, 8, 8, 12, 16, 16, 16, 32)  # these fill one or two vectors
# Trip counts around the multiples of a vector's width.
_TRIPS = (15, 17, 24, 31, 32, 33, 48, 63, 64, 64, 65, 67, 96, 100, 127, 128, 128, 129, 200, 255, 256, 257)
# From the first row's sizes library kernels take over, and from the second's they split their work.
_LARGE = (
    (4096,), (64, 64), (65, 67), (3, 2048), (4100, 3), (16, 16, 17), (128, 40), (2, 64, 64), (2, 12, 13, 16),
    (33000,), (2, 35000), (17000, 4), (190, 181),
)  # fmt: skip
F = Flavour
# The flavour of each input. The more freely a target may round, the fewer extreme floats can be judged.
_FULL_RANGE = (F.ORDINARY, F.SMALL, F.MIXED, F.WIDE, F.ORDINARY, F.EDGES, F.POSITIVE, F.MIXED)
_MILD = (F.SMALL, F.ORDINARY, F.COUNTING, F.SMALL, F.POSITIVE, F.SMALL, F.ORDINARY, F.SMALL)
_MOSTLY_MILD = (*_MILD[:5], F.MIXED, F.EDGES, F.ORDINARY)
_UNIFORM = (1, 5, 1, 5, 0, 5)  # which of those flavours the uniform inputs have
_ELEMENTS = 2048  # inputs are added until the first argument has this many elements in all


def _dims(rng: Random, kind: str) -> Dims:
    if kind in ("small", "empty"):
        sizes = [rng.choice((1, 2, 2, 3, 3, 4, 4, 5, 6, 8)) for _ in range(rng.choice((1, 2, 2, 2, 3, 3, 4)))]
        return tuple(rng.sample([0, *sizes[1:]] if kind == "empty" else sizes, len(sizes)))
    if kind == "pairs":  # a short minor dimension
        return rng.choice(_LANES + _TRIPS[:12]), rng.choice((2, 2, 2, 3, 4, 4, 8))
    if kind == "large":
        return rng.choice(_LARGE)
    return () if kind == "scalar" else (rng.choice({"lanes": _LANES, "loop": _TRIPS}[kind]),)


def _swarm(rng: Random, weights: Mapping[T, float], keep: float) -> dict[T, float]:
    """Swarm testing: all but the share `keep` of the options nearly vanish, so that the rest meet often."""
    return {key: w * (rng.random() * 4 if rng.random() < keep else 0.02) for key, w in weights.items() if w}


@dataclass(frozen=True)
class Policy:
    """`Profile` describes the fields that it shares with this."""

    scope: Scope
    moves: Weights
    types: Mapping[ElementType, float]
    dims: Dims
    instructions: int
    largest: int  # elements in one array
    integer_flavours: tuple[Flavour, ...]  # one for each input
    float_flavours: tuple[Flavour, ...]
    uniform_inputs: int  # how many; they come last
    operand_sources: Weights
    constants: Weights
    branching: float
    repetition: float
    constant_arguments: float
    layouts: float
    iotas: float

    @staticmethod
    def draw(rng: Random, scope: Scope, dims: Dims | None = None) -> "Policy":
        profile, shapes, f = scope.profile, scope.profile.shapes, scope.freedoms
        groups = EVEN.types if profile.evenly_typed and rng.random() < profile.evenly_typed else profile.types
        types = {TYPES[t]: groups[key] for key in groups for t in key.split() if t not in scope.without_types}
        moves = _swarm(rng, profile.moves, rng.choice(profile.kept_moves))
        if profile.themes and rng.random() < profile.themed:
            theme, total = rng.choice(profile.themes), sum(moves.values())
            for name in theme.moves.split():
                moves[name] += total * rng.random()
            if theme.types:
                types = {t: theme.types.get(t.name, w / 20) for t, w in types.items()}
            shapes = theme.shapes or shapes
        dims = _dims(rng, weighted(rng, shapes)) if dims is None else dims
        size = max(math.prod(dims), 1)
        count = min(max(_ELEMENTS // size, 2 if size > _ELEMENTS else 8), 32)
        floats = _MILD if f.real_algebra else _MOSTLY_MILD if f.relaxed else _FULL_RANGE
        skipped = rng.choice((0, 0, 0, 4))  # or a program with few inputs would never meet a NaN
        uniform = _UNIFORM if profile.uniform_inputs else ()
        return Policy(
            scope=scope,
            moves=moves,
            types=_swarm(rng, types, rng.choice(profile.kept_types)),
            dims=dims,
            instructions=rng.randint(*profile.instructions),
            largest=max(4 * size, 256),
            integer_flavours=(_FULL_RANGE * 4)[:count] + tuple(_FULL_RANGE[k] for k in uniform),
            float_flavours=(floats * 5)[skipped:][:count] + tuple(floats[k] for k in uniform),
            uniform_inputs=len(uniform),
            operand_sources=_swarm(rng, profile.operand_sources, 0.85),
            constants=_swarm(rng, profile.constants, 0.8),
            branching=rng.choice(profile.branching),
            repetition=rng.choice(profile.repetition),
            constant_arguments=rng.choice(profile.constant_arguments),
            layouts=rng.choice(profile.layouts),
            iotas=rng.choice(profile.iotas),
        )
