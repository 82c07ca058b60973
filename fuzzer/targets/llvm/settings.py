"""The ways to drive LLVM and hlofuzz's own compiler. docs/settings.md describes them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, ClassVar, Self

from compiler.codegen import idioms
from compiler.codegen.style import FAST_MATH_FLAGS, Style
from compiler.errors import UserError
from compiler.passes.pipeline import OPTIONAL_PASSES
from compiler.toolchain.archs import ARCHS, Arch, Cpu
from compiler.toolchain.options import NO_PASSES, LlvmOptions
from fuzzer.targets.llvm import flags as llvm_flags
from fuzzer.targets.settings import Settings, Values

ALL = "all"  # as a pin of `arch`: each architecture that can run here
MACHINE = ("arch", "cpu", "features", "vector_bits", "known_length")
FUSION_ALONE, NO_HLO_PASSES = ("fusion",), (NO_PASSES,)


def cpu_values(arch: Arch, cpu: Cpu, vector_bits: int | None = None) -> dict[str, Any]:
    bits = vector_bits if vector_bits in cpu.vector_bits else cpu.vector_bits[0]
    return {"arch": arch.name, "cpu": cpu.name, "features": cpu.features, "vector_bits": bits}


def definite(pins: Values) -> Values:
    """The pins that fix a setting's value."""
    return {name: value for name, value in pins.items() if (name, value) != ("arch", ALL)}


@dataclass(frozen=True)
class LlvmSettings(Style, LlvmOptions, Settings):
    """LLVM's options, the emitter's style, and which of our optional HLO passes run."""

    passes_only: tuple[str, ...] = ()  # empty for all of them, or just NO_PASSES
    passes_off: tuple[str, ...] = ()
    count_changes: bool = False  # also find out whether `passes` change the IR at all

    CHOICES: ClassVar = {
        "opt": range(4),
        "arch": (*ARCHS, ALL),
        "vector_bits": (0, 128, 256, 512, 1024),
        "straight": range(4097),
        "vector_lanes": range(1, 65),
        "idioms": idioms.NAMES,
        "size": ("off", "optsize", "minsize"),
        "index_bits": (32, 64),
        "unrolled_kernels": range(1_000_001),
        "stack_bytes": range(32769),
        "fast_math": tuple(FAST_MATH_FLAGS),
        "passes_only": (NO_PASSES, *OPTIONAL_PASSES),
        "passes_off": OPTIONAL_PASSES,
    }
    PATTERNS: ClassVar = {
        "cpu": r"[a-z0-9][a-z0-9._-]{0,40}",
        "features": r"(?:[+-][a-z0-9][a-z0-9._-]{0,30},?){0,64}",
        "flags": r"--?[A-Za-z][^\n]*",
        "passes": r"[^\n]*",
    }
    ALWAYS_RECORDED = ("opt", "arch", "cpu")  # since the default CPU depends on the host
    KEPT_IN_REDUCTION = ("arch", "cpu", "features", "vector_bits", "passes_off", "passes_only")

    @classmethod
    def of(cls, values: Values) -> Self:
        return super().of(definite(values))

    @cached_property
    def llvm(self) -> LlvmOptions:
        return LlvmOptions(*(getattr(self, name) for name in LlvmOptions.__match_args__))

    @cached_property
    def style(self) -> Style:
        return Style(*(getattr(self, name) for name in Style.__match_args__))

    @property
    def disabled_passes(self) -> frozenset[str]:
        return (
            frozenset(OPTIONAL_PASSES).difference(self.passes_only or OPTIONAL_PASSES).union(self.passes_off)
        )

    def pinned(self, pins: Values) -> Self:
        """Pinned flags join the others, and displace those of the same name."""
        named = {llvm_flags.name_of(flag) for flag in pins.get("flags", ())}
        kept = (flag for flag in self.flags if llvm_flags.name_of(flag) not in named)
        return self.updated({**definite(pins), "flags": (*kept, *pins.get("flags", ()))})

    def keeps(self, pins: Values) -> bool:
        has_flags = all(set(llvm_flags.spellings(flag)) & set(self.flags) for flag in pins.get("flags", ()))
        return has_flags and super().keeps({k: v for k, v in definite(pins).items() if k != "flags"})

    def spelt_for(self, known: llvm_flags.Known) -> Self:
        """With the flags as a build spells them, and without those that it lacks."""
        spelt = (llvm_flags.spelt_for(flag, known) for flag in self.flags)
        return self.updated({"flags": tuple(filter(None, spelt))})

    def labels(self) -> list[str]:
        named = ("passes" if label.startswith("passes=") else label for label in super().labels())
        flags = (f"-{llvm_flags.name_of(flag)}" for flag in self.flags)
        return [*flags, *(label for label in named if label != "flags")]

    def require_safe(self, pins: Values) -> None:
        for flag in self.flags:
            if not llvm_flags.is_listed(flag) and flag not in pins.get("flags", ()):
                raise UserError(
                    f"the case asks for {flag!r}, which is not a listed flag; "
                    "to allow it, give it with --llvm-flag"
                )
        if "passes" not in pins and not set(self.passes.split(",")) <= {"", NO_PASSES, *llvm_flags.PASSES}:
            raise UserError(
                f"the case asks for the unlisted passes {self.passes!r}; "
                "to allow them, give them with --set passes=..."
            )

    def simpler(self) -> Iterator[Self]:
        yield from super().simpler()
        # A back end's bug may need flags only to get vectors, which the emitter can write itself.
        for lanes, straight in product((2, 4, 8, 16), (0, 256)) if self.flags else ():
            yield self.updated({"flags": (), "passes": "", "vector_lanes": lanes, "straight": straight})
        steps = self.passes.split(",")
        for k in range(len(steps)) if len(steps) > 1 else ():
            yield self.updated({"passes": ",".join(steps[:k] + steps[k + 1 :])})
        for cpu in self.machine.cpus[: self._cpu_rank]:
            if cpu.common and self.machine.cpu(self.cpu):
                yield self.updated(cpu_values(self.machine, cpu, self.vector_bits))
        if not self.machine.is_scalable:
            yield self.updated({"vector_bits": 0})
        yield from (self.updated({"passes_only": only}) for only in (NO_HLO_PASSES, FUSION_ALONE))

    @property
    def _cpu_rank(self) -> int:
        return [*(cpu.name for cpu in self.machine.cpus), self.cpu].index(self.cpu)

    def complexity(self) -> tuple[int, ...]:
        """No flags matter most. An earlier CPU is the more common, and fewer of our passes are simpler."""
        machine = self.vector_bits > 0, self._cpu_rank
        return bool(self.flags), *super().complexity(), *machine, -len(self.disabled_passes)
