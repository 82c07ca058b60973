"""The options of iree-compile that change the code and must not change the results."""

from typing import NamedTuple


class Switch(NamedTuple):
    flag: str
    chance: float  # that a hunt's batch has it


def _table(prefix: str, rows: dict[str, tuple[str, float]]) -> dict[str, Switch]:
    return {name: Switch(f"--iree-{prefix}{flag}", chance) for name, (flag, chance) in rows.items()}


# These work on both back ends. The likeliest leave out work that makes every compile slower.
_GENERAL = {
    "no-const-eval": ("opt-const-eval=false", 0.6),
    "no-memoization": ("hal-memoization=false", 0.7),
    "direct-command-buffers": ("hal-indirect-command-buffers=false", 0.7),
    "data-tiling": ("opt-data-tiling", 0.25),
    "im2col": ("global-opt-use-im2col-for-convs", 0.1),
    "generalize-matmul": ("opt-generalize-matmul", 0.1),
    "outer-dim-concat": ("opt-outer-dim-concat", 0.1),
    "propagate-transposes": ("opt-aggressively-propagate-transposes", 0.1),
    "aggressive-fusion": ("dispatch-creation-enable-aggressive-fusion", 0.15),
    "fuse-multi-use": ("dispatch-creation-fuse-multi-use", 0.1),
    "fuse-padding": ("dispatch-creation-enable-fuse-padding-into-linalg-consumer-ops", 0.05),
    "split-reduction": ("dispatch-creation-enable-split-reduction", 0.1),
    "min-peak-memory": ("stream-partitioning-favor=min-peak-memory", 0.1),
}
_LLVM_CPU = {
    "microkernels": ("enable-ukernels=all", 0.2),
    "no-microkernels": ("enable-ukernels=none", 0.1),
    "no-distribution": ("disable-distribution", 0.1),
    "masking": ("vector-pproc-strategy=mask", 0.1),
    "peeling": ("vector-pproc-strategy=peel", 0.1),
    "no-masking-or-peeling": ("vector-pproc-strategy=none", 0.05),
    "llvm-loop-vectorizer": ("loop-vectorization", 0.15),
    "llvm-slp-vectorizer": ("slp-vectorization", 0.15),
    "llvm-unrolling": ("loop-unrolling", 0.1),
}
_VMVX = {"microkernels": ("enable-microkernels", 0.4)}

# By back end, and then by the name that settings use.
SWITCHES = {
    "llvm-cpu": _table("", _GENERAL) | _table("llvmcpu-", _LLVM_CPU),
    "vmvx": _table("", _GENERAL) | _table("vmvx-", _VMVX),
}
