"""The ways to drive XLA. docs/settings.md describes them."""

from dataclasses import dataclass
from random import Random
from typing import ClassVar

from compiler.toolchain.archs import HOST, X86_64
from fuzzer.generate.policy import weighted
from fuzzer.targets.settings import Settings, Values
from fuzzer.targets.xla.modes import MODES


@dataclass(frozen=True)
class XlaSettings(Settings):
    opt: int = 3  # the level that XLA hands to its own LLVM
    hide_constants: bool = False  # from the folding that happens on the way into XLA
    max_isa: str = ""
    vector_width: int = 0
    excess_precision: bool = True
    library_fusions: bool = True  # hand dots and reductions to YNNPACK
    fusion_emitters: bool = True
    donate: bool = False  # a result may take the buffer of an argument of its shape
    xla_modes: tuple[str, ...] = ()
    xla_passes_off: tuple[str, ...] = ()

    CHOICES: ClassVar = {
        "opt": range(4),
        "max_isa": ("", "SSE4_2", "AVX", "AVX2", "AVX512"),
        "vector_width": (0, 128, 256, 512),
        "xla_modes": tuple(MODES),
    }
    PATTERNS: ClassVar = {"xla_passes_off": r"[A-Za-z][\w .-]{0,80}"}
    ALWAYS_RECORDED = ("opt",)


# What `check` sweeps.
SWEEP: tuple[Values, ...] = (
    {},
    {"hide_constants": True, "donate": True},
    {"opt": 0, "library_fusions": False, "excess_precision": False},
)


def sampled(rng: Random) -> Values:
    return {
        "max_isa": weighted(rng, {"": 12, "SSE4_2": 1, "AVX": 0.5} if HOST is X86_64 else {"": 1}),
        "opt": weighted(rng, {3: 4, 2: 1, 1: 0.5, 0: 5}),
        "hide_constants": rng.random() < 0.6,
        "vector_width": weighted(rng, {0: 8, 128: 1, 512: 1}),
        "excess_precision": rng.random() < 0.8,
        "library_fusions": rng.random() < 0.9,
        "fusion_emitters": rng.random() < 0.8,
        "donate": rng.random() < 0.25,
        "xla_modes": tuple(name for name, mode in MODES.items() if rng.random() < mode.chance),
    }
