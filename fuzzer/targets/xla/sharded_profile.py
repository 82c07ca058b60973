"""Programs for the partitioner: a few ops that move data between tiles, on small arrays of usual types."""

from dataclasses import replace

from fuzzer.generate.profile import Theme
from fuzzer.targets.xla.profile import PROFILE

# The partitioner has a handler for each of these. One handler serves all elementwise ops. An op weighs
# less if one bug in its handler fails many of its programs, since a failure costs as much as fifty checks.
_HANDLED = {
    "broadcast": 3, "reshape": 6, "transpose": 2, "reverse": 4, "slice": 6, "pad": 3.5, "concatenate": 5,
    "dynamic_slice": 4, "dynamic_update_slice": 1.5, "gather": 7, "computed_gather": 1, "scatter": 7,
    "paired_scatter": 0.4, "reduce": 4, "paired_reduce": 1.5, "position_of": 1.5, "reduce_window": 6,
    "paired_window": 1.5, "cumulative": 1.5, "select_and_scatter": 3, "sort": 4, "topk": 2.5, "dot": 7,
    "convolution": 8, "fft": 2, "solve": 1.5, "batch_norm": 1, "loop": 2, "conditional": 1, "call": 0.5,
    "scan": 0.1, "map": 0.3, "reinterpret": 1.5, "with_position": 2, "neighbours": 1, "interleave": 1,
    "shuffle": 1, "lane_constants": 0.5, "passthrough": 0.5, "wrap_around": 3, "index_each_row": 3,
    "sorted_prefix": 1,
}  # fmt: skip
SHARDED_PROFILE = replace(
    PROFILE,
    # Shardings are not drawn for dynamic dimensions.
    moves={**{name: w / 12 for name, w in PROFILE.moves.items()}, **_HANDLED, "dynamic_dimension": 0},
    types={"pred": 1, "s8 u8": 1, "s16 u16": 0.3, "s32": 16, "u32 s64 u64": 1, "f32": 12, "f64": 1.5,
           "f16 bf16": 0.5, "c64 c128": 0.7},
    shapes={"lanes": 2, "loop": 0.7, "pairs": 2, "small": 10, "large": 0.05, "empty": 0.1},
    operand_sources={**PROFILE.operand_sources, "parameter": 7, "constant": 3},
    instructions=(3, 10),
    themes=(Theme("pad slice concatenate reverse reshape dynamic_slice dynamic_update_slice"),),
    themed=0.1,
    evenly_typed=0,
    constant_arguments=(0, 0, 0, 0, 0, 0.4),
)  # fmt: skip
