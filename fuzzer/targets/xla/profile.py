"""Programs for XLA: short chains of whole-array ops."""

from dataclasses import replace

from compiler.hlo.ir import Instruction
from fuzzer.generate.profile import EVEN, SMALL_FLOATS, Theme

# XLA's rewrites each match a few ops of one kind.
_THEMES = (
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
)
PROFILE = replace(
    EVEN,
    moves={
        "convert": 8, "convert_chain": 1.5, "integer_unary": 4, "integer_binary": 10, "shift": 3, "divide": 3,
        "float_unary": 4, "float_binary": 10, "library": 3, "compare": 4, "select": 4, "extreme": 5,
        "clamp": 4, "reinterpret": 1.5, "reduce_precision": 0.5, "complex_parts": 2, "alternate_lanes": 0.5,
        "shuffle": 0.7, "odd_lanes": 0.3, "lane_constants": 1, "promoted": 0.6, "as_mask": 1,
        "work_per_part": 0.7, "saturate": 0.4, "rotate": 0.2, "widened": 0.6, "absolute_difference": 0.3,
        "bit_trick": 0.6, "float_trick": 3, "by_pieces": 0.3, "with_position": 2, "reuse_element": 0.7,
        "neighbours": 0.7, "interleave": 0.4, "widening_sum": 0.8, "guarded_sum": 0.7, "position_of": 1,
        "computed_gather": 1, "broadcast": 4, "reshape": 4, "transpose": 4, "reverse": 3, "slice": 5,
        "pad": 5, "concatenate": 4, "passthrough": 0.3, "dynamic_slice": 4, "dynamic_update_slice": 3,
        "gather": 3, "scatter": 3, "paired_scatter": 0.6, "reduce": 6, "paired_reduce": 0.6,
        "reduce_window": 4, "paired_window": 0.6, "cumulative": 1, "select_and_scatter": 1, "map": 0.4,
        "sort": 1.2, "topk": 0.6, "dot": 5, "convolution": 3, "fft": 0.5, "solve": 0.3, "batch_norm": 0.3,
        "loop": 2.5, "sweep": 0.3, "conditional": 1, "call": 0.4, "scan": 0.3, "fma": 1.5, "mulhi": 1,
        "weak_compare": 0.7, "stochastic_convert": 0.5, "random_bits": 0.3, "roll": 0.3, "dot_variant": 0.5,
        "dynamic_dimension": 4,
    },
    types={
        "pred": 3, "s8 u8": 5, "s16 u16": 3, "s32": 12, "u32 s64 u64": 4, "f32": 16, "f64": 5,
        "f16 bf16": 2, "c64 c128": 1, "s4 u4 s2 u2": 0.2, SMALL_FLOATS: 0.15,
    },
    shapes={"lanes": 2, "loop": 1.5, "pairs": 1, "small": 10, "large": 1.2, "scalar": 0.7, "empty": 0.25},
    operand_sources={**EVEN.operand_sources, "relative": 7},
    instructions=(3, 17),
    uniform_inputs=False,
    themes=_THEMES,
    themed=0.55,
    evenly_typed=0.35,  # XLA has code of its own for each unusual type
    layouts=(0, 0, 0, 0),
)  # fmt: skip


def is_unimplemented(i: Instruction) -> bool:
    """Forms of an op that XLA:CPU says it does not implement."""
    if i.opcode == "convolution":
        return not set(i.operands[0].shape.dynamic).isdisjoint(i.attrs["dim_labels"].input[2:])
    return i.opcode == "fma" and i.type.is_narrow_float
