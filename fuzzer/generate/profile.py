"""The weights and chances that suit the generator to a compiler. Each program draws a `Policy` from them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from compiler.hlo.types import TYPES

Weights = Mapping[str, float]
SMALL_FLOATS = " ".join(name for name in TYPES if name.startswith(("f8", "f4")))


@dataclass(frozen=True)
class Theme:
    """Moves that a program uses together far more than others, and any types and shapes that suit them."""

    moves: str
    types: Weights = field(default_factory=dict)
    shapes: Weights = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Profile:
    """A target makes its own from `EVEN`, with `dataclasses.replace`. What has no weight is never chosen."""

    moves: Weights  # by the name of the move's function
    types: Weights  # a key names one or more types
    shapes: Weights  # by the kinds in policy.py
    operand_sources: Weights  # where an op's other operands come from
    constants: Weights  # how a constant array is filled
    instructions: tuple[int, int] = (3, 16)  # the fewest and the most to aim for
    uniform_inputs: bool = True  # whether to add inputs in which nearly all elements are the same
    themes: tuple[Theme, ...] = ()
    themed: float = 0  # the share of programs that have a theme
    evenly_typed: float = 0  # the share of programs that take their types from `EVEN`
    # Each program draws one value from each of these.
    kept_moves: tuple[float, ...] = (0.15, 0.3, 0.6)  # the share of moves that it favours
    kept_types: tuple[float, ...] = (0.3, 0.6, 1)
    branching: tuple[float, ...] = (0, 0, 0.08, 0.25)  # the chance to build on an older value than the last
    repetition: tuple[float, ...] = (0, 0.15, 0.4)  # the chance to make the same move again
    constant_arguments: tuple[float, ...] = (0, 0, 0, 0, 0.5, 1)  # the chance of a constant for a parameter
    iotas: tuple[float, ...] = (0, 0, 0, 0, 0.3)  # the chance of an iota for a parameter
    layouts: tuple[float, ...] = (0, 0, 0, 0.4)  # the chance that an array has an unusual layout
    # These chances are the same in every program.
    leave_scalar: float = 0.3  # after a value of one element, go back to an older array
    unused_result: float = 0.5  # a nearly constant value, or another element of a tuple, becomes a result
    used_result: float = 0.2  # a value that other instructions use is a result too
    edge_constant: float = 0.3  # an integer constant is an edge value
    same_type_operand: float = 0.7  # a value that is reused as an operand needs no convert
    broadcast_operand: float = 0.2  # a new parameter is broadcast along some axes
    compare_other: float = 0.4  # a mask tests another value than the one that it selects from
    compare_zero: float = 0.2  # a mask tests against zero
    retype_piece: float = 0.5  # a piece of the user's corpus has one of its types replaced
    mutate_piece: float = 0.1  # an instruction of a piece gets each kind of change


# Every op and type about equally often. `--all-ops` uses it.
EVEN = Profile(
    moves={
        "convert": 10, "convert_chain": 1, "integer_unary": 4, "integer_binary": 6, "shift": 3, "divide": 2,
        "float_unary": 4, "float_binary": 6, "library": 6, "compare": 3, "select": 3, "extreme": 3,
        "clamp": 2, "reinterpret": 3, "reduce_precision": 1.5, "complex_parts": 4, "alternate_lanes": 1,
        "shuffle": 1, "odd_lanes": 0.5, "lane_constants": 1, "promoted": 0.5, "as_mask": 0.5,
        "work_per_part": 1, "saturate": 0.5, "rotate": 0.5, "widened": 0.5, "absolute_difference": 0.5,
        "bit_trick": 0.5, "float_trick": 1, "by_pieces": 0.5, "with_position": 1, "reuse_element": 0.5,
        "neighbours": 0.5, "interleave": 0.5, "widening_sum": 0.5, "guarded_sum": 0.5, "position_of": 1.5,
        "computed_gather": 1, "broadcast": 2, "reshape": 2, "transpose": 2, "reverse": 2, "slice": 2,
        "pad": 2, "concatenate": 2, "passthrough": 2, "dynamic_slice": 2, "dynamic_update_slice": 2,
        "gather": 3, "scatter": 3, "paired_scatter": 1, "reduce": 3, "paired_reduce": 1, "reduce_window": 3,
        "paired_window": 1, "cumulative": 1, "select_and_scatter": 2, "map": 1, "sort": 2, "topk": 1,
        "dot": 3, "convolution": 3, "fft": 2, "solve": 2, "batch_norm": 2, "loop": 2, "sweep": 0.5,
        "conditional": 1.5, "call": 1.5, "scan": 1, "fma": 1.5, "mulhi": 1, "weak_compare": 0.5,
        "stochastic_convert": 0.7, "random_bits": 0.3, "roll": 0.5, "dot_variant": 1, "asynchronous": 0.5,
        "dynamic_dimension": 0,  # our own compiler does not take these
        "wrap_around": 0, "index_each_row": 0, "sorted_prefix": 0,  # these matter only to a partitioner
    },
    types={
        "pred s8 u8 s16 u16 s32 u32 s64 u64": 4, "f32": 12, "f64": 8, "f16 bf16": 4, "c64 c128": 5,
        "s4 u4 s2 u2": 1.5, SMALL_FLOATS: 1,
    },
    shapes={"lanes": 2, "loop": 1, "pairs": 1, "small": 8, "large": 0.05, "scalar": 0.5, "empty": 0.25},
    operand_sources={"relative": 4, "any": 4, "parameter": 3, "constant": 6},
    constants={"splat": 8, "observed": 2, "periodic": 2, "each": 2.5, "one_differs": 1},
)  # fmt: skip
