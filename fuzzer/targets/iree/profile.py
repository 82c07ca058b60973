"""Programs for IREE: a few whole-array ops, since every dispatch adds to the cost of a compile."""

from dataclasses import replace

from fuzzer.generate.profile import EVEN, Theme

_THEMES = (
    Theme(
        "dot dot dot convolution convolution reduce reduce transpose reshape broadcast convert "
        "float_binary pad",
        {"f32": 12, "bf16": 2, "f16": 2, "s8": 3, "s16": 1, "s32": 4},
        {"small": 4, "pairs": 2, "large": 1},
    ),
    Theme(
        "reduce reduce paired_reduce position_of guarded_sum widening_sum select compare with_position",
        shapes={"loop": 3, "pairs": 2, "small": 1, "large": 0.3},
    ),
    Theme("pad slice slice reverse concatenate concatenate dynamic_update_slice reshape transpose"),
    Theme("dynamic_slice dynamic_update_slice gather scatter computed_gather slice reshape"),
    Theme("reduce_window cumulative select_and_scatter sort topk transpose"),
    Theme("convert convert_chain compare select clamp extreme shift divide integer_unary with_position"),
    Theme("loop loop conditional call dynamic_slice dynamic_update_slice passthrough"),
)
PROFILE = replace(
    EVEN,
    moves={
        "convert": 8, "convert_chain": 1.5, "integer_unary": 4, "integer_binary": 8, "shift": 3, "divide": 3,
        "float_unary": 4, "float_binary": 8, "library": 3, "compare": 4, "select": 4, "extreme": 4,
        "clamp": 3, "reinterpret": 2, "reduce_precision": 0.7, "complex_parts": 2, "alternate_lanes": 0.3,
        "shuffle": 0.3, "lane_constants": 1, "promoted": 0.6, "as_mask": 1, "saturate": 0.4, "rotate": 0.2,
        "widened": 0.6, "bit_trick": 0.6, "float_trick": 2, "with_position": 3, "reuse_element": 0.7,
        "neighbours": 0.7, "interleave": 0.4, "widening_sum": 0.8, "guarded_sum": 0.7, "position_of": 1.5,
        "computed_gather": 1, "broadcast": 4, "reshape": 4, "transpose": 4, "reverse": 3, "slice": 5,
        "pad": 4, "concatenate": 4, "passthrough": 0.5, "dynamic_slice": 3, "dynamic_update_slice": 3,
        "gather": 3, "scatter": 2, "reduce": 6, "paired_reduce": 0.8,
        "reduce_window": 3, "paired_window": 0.4, "cumulative": 1, "select_and_scatter": 0.7, "map": 0.5,
        "sort": 1.2, "topk": 0.6, "dot": 5, "convolution": 3, "fft": 0.4, "solve": 0.2, "batch_norm": 0.3,
        "loop": 1.5, "conditional": 1, "call": 0.4,
    },
    types={
        "pred": 4, "s8 u8": 5, "s16 u16": 3, "s32": 12, "u32 s64 u64": 4, "f32": 16, "f64": 3,
        "f16 bf16": 3, "c64": 1.5, "c128": 0.3,
    },
    shapes={"lanes": 2, "loop": 2.5, "pairs": 1.5, "small": 10, "large": 0.4, "scalar": 0.7, "empty": 0.15},
    instructions=(3, 11),
    uniform_inputs=False,
    themes=_THEMES,
    themed=0.55,
    layouts=(0,),  # StableHLO has none
)  # fmt: skip
