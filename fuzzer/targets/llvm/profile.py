"""Programs for LLVM: a few loops of varied scalar work."""

from dataclasses import replace

from fuzzer.generate.profile import EVEN, SMALL_FLOATS, Theme

# Left to chance, conversions and integer arithmetic crowd these out.
_THEMES = (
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
)
PROFILE = replace(
    EVEN,
    moves={
        "convert": 16, "convert_chain": 8, "integer_unary": 4, "integer_binary": 16, "shift": 7,
        "divide": 2.5, "float_unary": 3, "float_binary": 10, "library": 0.5, "compare": 3, "select": 7,
        "extreme": 5, "clamp": 2, "reinterpret": 3, "reduce_precision": 0.1, "complex_parts": 0.5,
        "alternate_lanes": 7, "shuffle": 8, "odd_lanes": 4, "lane_constants": 7, "promoted": 7, "as_mask": 4,
        "work_per_part": 4, "saturate": 4, "rotate": 1.2, "widened": 3, "absolute_difference": 1.2,
        "bit_trick": 5, "float_trick": 6, "by_pieces": 1, "with_position": 3, "reuse_element": 2,
        "neighbours": 2.5, "interleave": 1.5, "widening_sum": 4, "guarded_sum": 3, "position_of": 3.5,
        "computed_gather": 3.5, "broadcast": 1.5, "reshape": 1.5, "transpose": 1, "reverse": 2, "slice": 1.5,
        "pad": 1.2, "concatenate": 1.2, "passthrough": 0.1, "dynamic_slice": 0.7, "dynamic_update_slice": 0.4,
        "gather": 0.6, "scatter": 0.5, "reduce": 7, "paired_reduce": 1, "reduce_window": 0.8,
        "select_and_scatter": 0.1, "map": 0.1, "sort": 0.1, "topk": 0.05, "dot": 1.5, "convolution": 0.3,
        "fft": 0.02, "solve": 0.02, "batch_norm": 0.02, "loop": 1.2, "sweep": 1.5, "conditional": 0.3,
        "call": 0.05, "scan": 0.4, "fma": 1.5, "mulhi": 0.5,
    },
    types={
        "pred": 2, "s8 u8": 8, "s16 u16": 7, "s32": 10, "u32 s64 u64": 7, "f32": 9, "f64": 5,
        "f16 bf16": 0.5, "c64 c128": 0.15, "s4 u4 s2 u2": 0.15, SMALL_FLOATS: 0.03,
    },
    shapes={"lanes": 15, "loop": 8, "pairs": 2, "small": 1, "scalar": 0.1},
    instructions=(7, 17),
    themes=_THEMES,
    themed=0.3,
    constant_arguments=(0,),
    iotas=(0, 0, 0, 0, 0),
    leave_scalar=0.8,
    unused_result=0,
)  # fmt: skip
