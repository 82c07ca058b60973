"""Every weight behind the generator's choices. Each program draws its own from these."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from random import Random
from typing import TypeVar

from compiler.hlo.shape import Dims
from compiler.hlo.types import TYPES, ElementType
from fuzzer.generate.values import Flavour
from fuzzer.oracle.freedoms import STRICT, Freedoms

T = TypeVar("T")


class Aim(Enum):
    """Whose optimizer the programs are meant to exercise."""

    LLVM = "llvm"  # a few loops of varied scalar work
    XLA = "xla"  # short chains of whole-array ops
    EVERYTHING = "everything"  # each op and type about equally: for testing this project


@dataclass(frozen=True)
class Scope:
    """What a target can take."""

    aim: Aim = Aim.LLVM
    freedoms: Freedoms = STRICT
    without_types: frozenset[str] = frozenset()
    without_ops: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Theme:
    """Moves that a program keeps bringing together, and any types and shapes that suit them."""

    moves: str
    types: Mapping[str, float] = field(default_factory=dict)
    shapes: Mapping[str, float] = field(default_factory=dict)


def weighted(rng: Random, weights: Mapping[T, float]) -> T:
    return rng.choices(list(weights), list(weights.values()))[0]


# The three columns are the weights for each Aim, in its order.
_MOVES = {
    "convert": (16, 8, 10),
    "convert_chain": (8, 1.5, 1),
    "integer_unary": (4, 4, 4),
    "integer_binary": (16, 10, 6),
    "shift": (7, 3, 3),
    "divide": (2.5, 3, 2),
    "float_unary": (3, 4, 4),
    "float_binary": (10, 10, 6),
    "library": (0.5, 3, 6),
    "compare": (3, 4, 3),
    "select": (7, 4, 3),
    "extreme": (5, 5, 3),
    "clamp": (2, 4, 2),
    "reinterpret": (3, 1.5, 3),
    "reduce_precision": (0.1, 0.5, 1.5),
    "complex_parts": (0.5, 2, 4),
    "alternate_lanes": (7, 0.5, 1),
    "shuffle": (8, 0.7, 1),
    "odd_lanes": (4, 0.3, 0.5),
    "lane_constants": (7, 1, 1),
    "promoted": (7, 0.6, 0.5),
    "as_mask": (4, 1, 0.5),
    "work_per_part": (4, 0.7, 1),
    "saturate": (4, 0.4, 0.5),
    "rotate": (1.2, 0.2, 0.5),
    "widened": (3, 0.6, 0.5),
    "absolute_difference": (1.2, 0.3, 0.5),
    "bit_trick": (5, 0.6, 0.5),
    "float_trick": (6, 3, 1),
    "by_pieces": (1, 0.3, 0.5),
    "with_position": (3, 2, 1),
    "reuse_element": (2, 0.7, 0.5),
    "neighbours": (2.5, 0.7, 0.5),
    "interleave": (1.5, 0.4, 0.5),
    "widening_sum": (4, 0.8, 0.5),
    "guarded_sum": (3, 0.7, 0.5),
    "position_of": (3.5, 1, 1.5),
    "computed_gather": (3.5, 1, 1),
    "broadcast": (1.5, 4, 2),
    "reshape": (1.5, 4, 2),
    "transpose": (1, 4, 2),
    "reverse": (2, 3, 2),
    "slice": (1.5, 5, 2),
    "pad": (1.2, 5, 2),
    "concatenate": (1.2, 4, 2),
    "passthrough": (0.1, 0.3, 2),
    "dynamic_slice": (0.7, 4, 2),
    "dynamic_update_slice": (0.4, 3, 2),
    "gather": (0.6, 3, 3),
    "scatter": (0.5, 3, 3),
    "paired_scatter": (0, 0.6, 1),
    "reduce": (7, 6, 3),
    "paired_reduce": (1, 0.6, 1),
    "reduce_window": (0.8, 4, 3),
    "paired_window": (0, 0.6, 1),
    "cumulative": (0, 1, 1),
    "select_and_scatter": (0.1, 1, 2),
    "map": (0.1, 0.4, 1),
    "sort": (0.1, 1.2, 2),
    "topk": (0.05, 0.6, 1),
    "dot": (1.5, 5, 3),
    "convolution": (0.3, 3, 3),
    "fft": (0.02, 0.5, 2),
    "solve": (0.02, 0.3, 2),
    "batch_norm": (0.02, 0.3, 2),
    "loop": (1.2, 2.5, 2),
    "sweep": (1.5, 0.3, 0.5),
    "conditional": (0.3, 1, 1.5),
    "call": (0.05, 0.4, 1.5),
    "scan": (0.4, 0.3, 1),
}
_THEMES = {
    # Left to chance, conversions and integer arithmetic crowd these out.
    Aim.LLVM: (
        Theme(
            "float_unary float_unary float_binary float_trick float_trick select extreme reduce",
            {"f32": 9, "f64": 7, "f16": 0.7, "bf16": 0.3},
            {"lanes": 1, "loop": 1},
        ),
        Theme(
            "saturate saturate rotate widened absolute_difference bit_trick by_pieces integer_unary",
            dict.fromkeys("s8 u8 s16 u16 s32 u32 s64 u64".split(), 6),
            {"lanes": 1, "loop": 1},
        ),
        Theme(
            "reduce reduce paired_reduce widening_sum guarded_sum position_of position_of",
            shapes={"lanes": 1, "loop": 3, "pairs": 0.3},
        ),
    ),
    # XLA's rewrites each match a few ops of one kind.
    Aim.XLA: (
        Theme(
            "dot dot dot convolution reduce reduce reduce_window cumulative float_binary float_binary "
            "float_unary library extreme convert broadcast transpose reshape",
            {"f32": 12, "bf16": 3, "f16": 1, "f64": 2, "s8": 2, "u8": 1, "s32": 2},
            {"large": 2, "small": 1},
        ),
        Theme("pad pad slice reverse reduce_window convolution select_and_scatter convert"),
        Theme("dynamic_slice dynamic_update_slice gather scatter slice pad broadcast reshape"),
        Theme("broadcast reshape transpose reverse slice concatenate pad reduce dot"),
        Theme("compare select extreme clamp convert integer_unary float_unary with_position divide shift"),
        Theme("loop loop conditional call scan sort dynamic_slice dynamic_update_slice passthrough"),
        Theme("library complex_parts reinterpret reduce_precision topk fft solve batch_norm map convert"),
    ),
}
_THEMED = {Aim.LLVM: 0.3, Aim.XLA: 0.55}  # the share of programs that keep mostly to one theme
_ODDLY_TYPED = 0.35  # of programs for XLA, which has code of its own for each odd type
_TYPES = {
    "pred": (2, 3, 4),
    "s8 u8": (8, 5, 4),
    "s16 u16": (7, 3, 4),
    "s32": (10, 12, 4),
    "u32 s64 u64": (7, 4, 4),
    "f32": (9, 16, 12),
    "f64": (5, 5, 8),
    "f16 bf16": (0.5, 2, 4),
    "c64 c128": (0.15, 1, 5),
    "s4 u4 s2 u2": (0.15, 0.2, 1.5),
    " ".join(name for name in TYPES if name.startswith(("f8", "f4"))): (0.03, 0.15, 1),
}
_SHAPES = {
    "lanes": (15, 2, 2),  # what fills one or two vectors
    "loop": (8, 1.5, 1),  # trip counts around a multiple of a vector's width
    "pairs": (2, 1, 1),  # a short minor dimension
    "small": (1, 10, 8),
    "large": (0, 1.2, 0.05),  # where XLA hands over to other kernels
    "scalar": (0.1, 0.7, 0.5),
    "empty": (0, 0.25, 0.25),
}
_LANES = (2, 3, 4, 4, 4, 4, 4, 5, 6, 7, 8, 8, 8, 8, 12, 16, 16, 16, 32)
_TRIPS = (15, 17, 24, 31, 32, 33, 48, 63, 64, 64, 65, 67, 96, 100, 127, 128, 128, 129, 200, 255, 256, 257)
_LARGE = (
    (4096,),
    (64, 64),
    (65, 67),
    (3, 2048),
    (4100, 3),
    (16, 16, 17),
    (128, 40),
    (2, 64, 64),
    (2, 12, 13, 16),
)
_SPLIT = ((33000,), (2, 35000), (17000, 4), (190, 181))  # where a kernel splits its work
_INSTRUCTIONS = ((7, 17), (3, 17), (3, 16))
F = Flavour
_WILD_ROWS = (F.ORDINARY, F.SMALL, F.MIXED, F.WIDE, F.ORDINARY, F.EDGES, F.POSITIVE, F.MIXED)
_TAME_ROWS = (F.SMALL, F.ORDINARY, F.COUNTING, F.SMALL, F.POSITIVE, F.SMALL, F.ORDINARY, F.SMALL)
_LOOSE_ROWS = (*_TAME_ROWS[:5], F.MIXED, F.EDGES, F.ORDINARY)
_LEVEL_ROWS = (1, 5, 1, 5, 0, 5)  # which of those flavours the level inputs have
_ELEMENTS = 2048  # inputs are added until the first argument has this many elements in all


def _dims(rng: Random, kind: str) -> Dims:
    if kind in ("small", "empty"):
        sizes = [rng.choice((1, 2, 2, 3, 3, 4, 4, 5, 6, 8)) for _ in range(rng.choice((1, 2, 2, 2, 3, 3, 4)))]
        sizes[0] *= kind == "small"
        return tuple(rng.sample(sizes, len(sizes)))
    if kind == "pairs":
        return rng.choice(_LANES + _TRIPS[:12]), rng.choice((2, 2, 2, 3, 4, 4, 8))
    if kind == "large":
        return rng.choice(_LARGE + _SPLIT)
    return () if kind == "scalar" else (rng.choice(_LANES if kind == "lanes" else _TRIPS),)


@dataclass(frozen=True)
class Policy:
    scope: Scope
    moves: Mapping[str, float]
    types: Mapping[ElementType, float]
    dims: Dims
    instructions: int
    largest: int  # elements in one array
    integer_rows: tuple[Flavour, ...]  # the flavour of each input
    float_rows: tuple[Flavour, ...]
    level_rows: int  # how many inputs, the last ones, have nearly all their elements the same
    partners: Mapping[str, float]  # where an op's other operands come from
    constants: Mapping[str, float]
    branching: float  # the chance of building on an older value than the last
    returning: float  # the same, when the last has been reduced to one element
    repetition: float  # the chance of making the same move again
    constant_arguments: float  # the chance that what would be a parameter is a constant
    layouts: float  # the chance of an unusual layout
    iotas: float  # the chance that what would be a parameter is an iota
    asides: float  # the chance of keeping, as a result, a value that is not fit to build on

    @staticmethod
    def draw(rng: Random, scope: Scope, dims: Dims | None = None) -> "Policy":
        column, for_xla = list(Aim).index(scope.aim), scope.aim is Aim.XLA

        def swarm(weights: Mapping[T, float], keep: float) -> dict[T, float]:
            """Most options nearly vanish, so that the rest meet each other often."""
            return {
                key: w * (rng.random() * 4 if rng.random() < keep else 0.02)
                for key, w in weights.items()
                if w
            }

        oddly_typed = for_xla and rng.random() < _ODDLY_TYPED
        types = {
            TYPES[name]: weights[-1 if oddly_typed else column]
            for names, weights in _TYPES.items()
            for name in names.split()
            if name not in scope.without_types
        }
        moves = swarm({name: w[column] for name, w in _MOVES.items()}, rng.choice((0.15, 0.3, 0.6)))
        shapes: Mapping[str, float] = {kind: weights[column] for kind, weights in _SHAPES.items()}
        if scope.aim in _THEMES and rng.random() < _THEMED[scope.aim]:
            theme, total = rng.choice(_THEMES[scope.aim]), sum(moves.values())
            for name in theme.moves.split():
                moves[name] += total * rng.random()
            if theme.types:
                types = {t: theme.types.get(t.name, w / 20) for t, w in types.items()}
            shapes = theme.shapes or shapes
        dims = _dims(rng, weighted(rng, shapes)) if dims is None else dims
        size = max(math.prod(dims), 1)
        count = min(max(_ELEMENTS // size, 2 if size > _ELEMENTS else 8), 32)
        f = scope.freedoms
        floats = _TAME_ROWS if f.real_algebra else _LOOSE_ROWS if f.loose else _WILD_ROWS
        skipped = rng.choice((0, 0, 0, 4))  # or a program with few inputs would never meet a NaN
        level = () if for_xla else _LEVEL_ROWS
        return Policy(
            scope=scope,
            moves=moves,
            types=swarm(types, rng.choice((0.3, 0.6, 1))),
            dims=dims,
            instructions=rng.randint(*_INSTRUCTIONS[column]),
            largest=max(4 * size, 256),
            integer_rows=(_WILD_ROWS * 4)[:count] + tuple(_WILD_ROWS[k] for k in level),
            float_rows=(floats * 5)[skipped:][:count] + tuple(floats[k] for k in level),
            level_rows=len(level),
            partners=swarm({"relative": 4 + 3 * for_xla, "any": 4, "parameter": 3, "constant": 6}, 0.85),
            constants=swarm({"splat": 8, "observed": 2, "periodic": 2, "each": 2.5, "one_differs": 1}, 0.8),
            branching=rng.choice((0.0, 0.0, 0.08, 0.25)),
            returning=0.8 if scope.aim is Aim.LLVM else 0.3,
            repetition=rng.choice((0.0, 0.15, 0.4)),
            constant_arguments=rng.choice((0, 0, 0, 0, 0.5, 1) if scope.aim is not Aim.LLVM else (0,)),
            layouts=rng.choice((0, 0, 0, 0.4)) * (not for_xla),
            iotas=rng.choice((0, 0, 0, 0, 0.3)) * (scope.aim is not Aim.LLVM),
            asides=0.5 * (scope.aim is not Aim.LLVM),
        )
