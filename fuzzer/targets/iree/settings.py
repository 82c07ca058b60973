"""The ways to drive IREE. docs/iree.md describes them."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import ClassVar, Self

from compiler.toolchain import cpus
from compiler.toolchain.archs import HOST
from fuzzer.generate.policy import weighted
from fuzzer.targets.iree.switches import SWITCHES
from fuzzer.targets.settings import Settings, Values

LLVM_CPU, VMVX = SWITCHES
GENERIC_CPU = "generic"


@dataclass(frozen=True)
class IreeSettings(Settings):
    opt: int = 0  # the defaults are iree-compile's, so a reduced case needs the fewest flags
    cpu: str = GENERIC_CPU
    backend: str = LLVM_CPU
    iree_switches: tuple[str, ...] = ()

    CHOICES: ClassVar = {
        "opt": range(4),
        "backend": tuple(SWITCHES),
        "iree_switches": tuple(dict.fromkeys(name for table in SWITCHES.values() for name in table)),
    }
    PATTERNS: ClassVar = {"cpu": r"[a-z0-9][a-z0-9._-]{0,40}"}
    ALWAYS_RECORDED = ("opt", "cpu")  # since what is not given is filled in from the host

    def with_switch(self, name: str) -> Self:
        return self.updated({"iree_switches": tuple(dict.fromkeys((*self.iree_switches, name)))})

    def switch_flags(self) -> list[str]:
        """A switch of the other back end does nothing. Of two values for one option, the later holds."""
        table = SWITCHES[self.backend]
        flags = (table[name].flag for name in self.iree_switches if name in table)
        return list({flag.partition("=")[0]: flag for flag in flags}.values())

    def backend_flag(self) -> str:
        return f"--iree-hal-local-target-device-backends={self.backend}"

    def flags(self) -> tuple[str, ...]:
        """For iree-compile."""
        return (
            "--iree-input-type=stablehlo",
            "--iree-input-demote-f64-to-f32=false",
            "--iree-hal-target-device=local",
            self.backend_flag(),
            *([f"--iree-llvmcpu-target-cpu={self.cpu}"] if self.backend == LLVM_CPU else []),
            *([f"--iree-opt-level=O{self.opt}"] if self.opt else []),
            *self.switch_flags(),
        )


def runs_here(cpu: str) -> bool:
    return cpu == GENERIC_CPU or cpus.execution(HOST.name, cpu) is cpus.Execution.NATIVE


def usual() -> Values:
    """What a user who wants fast code would choose."""
    return {"opt": 3, "cpu": cpus.default_cpu().name}


# What `check` sweeps, over `usual`.
SWEEP: tuple[Values, ...] = (
    {},
    {"opt": 0, "cpu": GENERIC_CPU},
    {"opt": 2, "iree_switches": ("data-tiling", "microkernels")},
    {"opt": 0, "cpu": GENERIC_CPU, "backend": VMVX},
)


def sampled(rng: Random, pins: Values, takes: Callable[[str], bool]) -> Values:
    """`takes` says whether the release has a flag."""
    backend = pins.get("backend") or weighted(rng, {LLVM_CPU: 15, VMVX: 1})
    native = [cpu.name for cpu in HOST.cpus if runs_here(cpu.name)]
    cpu = rng.choice((GENERIC_CPU, usual()["cpu"], rng.choice(native)))
    return {
        "opt": weighted(rng, {0: 4, 1: 1, 2: 2, 3: 3}),
        "cpu": cpu if backend == LLVM_CPU else GENERIC_CPU,
        "backend": backend,
        "iree_switches": tuple(
            name for name, s in SWITCHES[backend].items() if rng.random() < s.chance and takes(s.flag)
        ),
    }
