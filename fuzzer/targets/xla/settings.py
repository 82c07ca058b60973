"""The ways to drive XLA. docs/settings.md describes them."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import ClassVar

from compiler.errors import UserError
from compiler.toolchain.archs import HOST, X86_64
from fuzzer.generate.policy import weighted
from fuzzer.targets.settings import Settings, Values
from fuzzer.targets.xla.modes import MODES

MOST_SAMPLED_DEVICES = 8
_SHARDED = 0.5  # the share of a hunt's batches whose programs are spread over several devices
_SCREENED = 0.92  # the rest test the run time's collectives, and the code for what the partitioner writes
_DEVICES = {2: 4, 3: 2, 4: 6, 5: 0.3, 6: 2.5, 8: 2}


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
    devices: int = 0  # as many as the program names; in a hunt, how many to generate it for
    partitioner: str = ""  # the one that the program was written for
    platform: str = "cpu"
    screen: bool = False  # generate code only if our interpreter finds that the HLO passes went wrong

    CHOICES: ClassVar = {
        "opt": range(4),
        "max_isa": ("", "SSE4_2", "AVX", "AVX2", "AVX512"),
        "vector_width": (0, 128, 256, 512),
        "xla_modes": tuple(MODES),
        "devices": range(MOST_SAMPLED_DEVICES + 1),
        "partitioner": ("", "shardy", "gspmd"),
        "platform": ("cpu", "gpu"),
    }
    PATTERNS: ClassVar = {"xla_passes_off": r"[A-Za-z][\w .-]{0,80}"}
    ALWAYS_RECORDED = ("opt",)

    def __post_init__(self) -> None:
        if self.platform != "cpu":
            raise UserError(
                f"platform={self.platform} is not supported: what that back end may do differently from "
                "the reference has not been established, so its results cannot be judged"
            )


# What `check` sweeps.
SWEEP: tuple[Values, ...] = (
    {},
    {"hide_constants": True, "donate": True},
    {"opt": 0, "library_fusions": False, "excess_precision": False},
)


def sweep_of_partitioners(partitioners: Sequence[str]) -> list[Values]:
    """Hiding constants would add shardings, and donation needs results sharded like their arguments."""
    return [*({"partitioner": name} for name in partitioners), {**SWEEP[-1], "partitioner": partitioners[0]}]


def _sampled_modes(rng: Random, is_sharded: bool) -> tuple[str, ...]:
    fitting = (name for name, mode in MODES.items() if mode.is_for_sharded == is_sharded)
    return tuple(name for name in fitting if rng.random() < MODES[name].chance)


def sampled(rng: Random, pins: Values) -> Values:
    is_sharded = rng.random() < _SHARDED or bool(pins.get("partitioner"))
    if pins.get("devices", 0) > 1 or (is_sharded and pins.get("devices") != 1):
        # The back end's modes are hunted on one device. Unoptimized code is the quickest to compile.
        return {
            "devices": weighted(rng, _DEVICES),
            "partitioner": rng.choice(("shardy", "gspmd")),
            "opt": 0,
            "screen": rng.random() < _SCREENED,
            "xla_modes": _sampled_modes(rng, is_sharded=True),
        }
    return {
        "max_isa": weighted(rng, {"": 12, "SSE4_2": 1, "AVX": 0.5} if HOST is X86_64 else {"": 1}),
        "opt": weighted(rng, {3: 4, 2: 1, 1: 0.5, 0: 5}),
        "hide_constants": rng.random() < 0.6,
        "vector_width": weighted(rng, {0: 8, 128: 1, 512: 1}),
        "excess_precision": rng.random() < 0.8,
        "library_fusions": rng.random() < 0.9,
        "fusion_emitters": rng.random() < 0.8,
        "donate": rng.random() < 0.25,
        "xla_modes": _sampled_modes(rng, is_sharded=False),
    }
