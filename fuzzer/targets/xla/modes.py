"""The ways of compiling, off by default, that hunts on XLA sample and that a case file may name.

Each picks another emitter, library or heuristic. None changes what is legal.
"""

from collections.abc import Mapping
from typing import NamedTuple


class Mode(NamedTuple):
    chance: float  # of being on, in a hunt
    options: Mapping[str, bool | str] = {}
    extra: str = ""  # for --xla_backend_extra_options, which XLA reads only from XLA_FLAGS
    is_for_sharded: bool = False  # each mode is sampled for sharded programs, or for the others


def _fusing(kinds: str) -> str:
    return ",".join(f"LIBRARY_FUSION_TYPE_{kind}" for kind in kinds.split())


YNN_FUSIONS = "xla_cpu_experimental_ynn_fusion_type"
MODES = {
    "ynn-everywhere": Mode(
        0.12, {YNN_FUSIONS: _fusing("DOT ELTWISE REDUCE INDIVIDUAL_DOT INDIVIDUAL_CONVOLUTION")}
    ),
    # With excess precision, this one would also drop roundings to f32, which the oracle does not grant.
    "onednn-calls": Mode(
        0.04, {"xla_cpu_experimental_onednn_custom_call": True, "xla_allow_excess_precision": False}
    ),
    "onednn-fusion": Mode(
        0.03, {"xla_cpu_use_onednn": True, "xla_cpu_experimental_onednn_fusion_type": _fusing("DOT ELTWISE")}
    ),
    "xtile-lowering": Mode(0.06, {"xla_cpu_use_new_xtile_lowering": True}),
    "fast-compile": Mode(0.04, {"xla_cpu_opt_preset": "CPU_OPT_PRESET_FAST_COMPILE"}),
    "memory-scheduler": Mode(0.08, {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"}),
    "region-analysis": Mode(0.1, {"xla_cpu_copy_insertion_use_region_analysis": True}),
    "multi-output-fusion": Mode(0.06, extra="xla_cpu_use_multi_output_fusion"),
    "late-flattening": Mode(0.03, extra="xla_cpu_flatten_after_fusion"),
    "fold-all-constants": Mode(0.08, extra="xla_cpu_fold_all_constants"),
    "loops-as-thunks": Mode(0.08, extra="xla_cpu_small_while_loop_byte_threshold=0"),
    "enzyme-comms": Mode(0.12, {"xla_enable_enzyme_comms_opt": True}, is_for_sharded=True),
}
