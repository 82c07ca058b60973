"""The machines that LLVM compiles for, and the settings that `check` sweeps."""

from collections.abc import Iterator
from typing import Any, Protocol

from compiler.hlo.ir import Module
from compiler.toolchain import cpus
from compiler.toolchain.cpus import CPUS, HOST_ARCH, Cpu
from compiler.toolchain.options import NO_PASSES
from fuzzer.targets.settings import Settings, Values

MACHINE = ("arch", "cpu", "features", "vector_bits", "known_length")
FUSION_ALONE, NO_HLO_PASSES = ("fusion",), (NO_PASSES,)


class Build(Protocol):
    """What these choices depend on."""

    @property
    def release(self) -> int: ...

    @property
    def flag_names(self) -> frozenset[str]: ...

    def takes_style(self, name: str, arch: str) -> bool: ...

    def takes_passes(self, passes: str) -> bool: ...

    def lines(self, module: Module, settings: Settings) -> int: ...

    def resolve(self, pins: Values, recorded: Values | None = None) -> Settings: ...


def cpu_values(cpu: Cpu, vector_bits: int | None = None) -> dict[str, Any]:
    bits = cpu.vector_bits[0] if vector_bits is None else vector_bits
    return {"arch": cpu.arch, "cpu": cpu.name, "features": cpu.features, "vector_bits": bits}


def candidate_cpus(pins: Values, release: int) -> list[Cpu]:
    named = [cpu for cpu in CPUS if cpu.name == pins.get("cpu")]
    arch = pins.get("arch") or (named[0].arch if named else HOST_ARCH)
    if "cpu" in pins:
        scalable = (256,) if arch != "x86_64" else (0,)
        return [cpu for cpu in named if cpu.arch == arch] or [Cpu(arch, pins["cpu"], vector_bits=scalable)]
    return [cpu for cpu in CPUS if cpu.arch == arch and cpu.since <= release]


def machine(pins: Values, release: int) -> Values:
    """The default for what the pins leave open about the machine."""
    candidates = candidate_cpus(pins, release)
    return cpu_values(candidates[0] if "cpu" in pins else cpus.default_cpu(candidates[0].arch, release))


def plainer_machines(settings: Settings) -> Iterator[Settings]:
    """Earlier, and so more common, CPUs of the same architecture."""
    options = settings.llvm
    for name in ("x86-64", "x86-64-v2", "haswell", "x86-64-v4", "generic", "neoverse-v1"):
        cpu, current = cpus.find_cpu(options.arch, name), cpus.find_cpu(options.arch, options.cpu)
        if cpu and current and CPUS.index(cpu) < CPUS.index(current):
            yield settings.updated(
                cpu_values(cpu, options.vector_bits if options.vector_bits in cpu.vector_bits else None)
            )
    if options.vector_bits and options.arch == "x86_64":
        yield settings.updated({"vector_bits": 0})


_STRAIGHT = {"straight": 64}
_EAGER_SLP = ("-vectorize-loops=false", "-slp-threshold=-100")
# On the default CPU. docs/settings.md describes these.
_SWEEP: tuple[Values, ...] = (
    {"opt": 3},
    {"opt": 0},
    {"opt": 1},
    {"opt": 2, "passes_only": FUSION_ALONE},
    {"opt": 3, "passes_only": NO_HLO_PASSES, "unrolled_kernels": 16},
    {"opt": 3, "flags": ("-vectorize-loops=false", "-vectorize-slp=false")},
    {"opt": 3, "flags": _EAGER_SLP, "passes_only": FUSION_ALONE, **_STRAIGHT},
    {"opt": 3, "flags": _EAGER_SLP, "passes_only": FUSION_ALONE, **_STRAIGHT, "expose_poison": True},
    {
        "opt": 2,
        "flags": ("-vectorize-slp=false", "-force-vector-width=4", "-force-vector-interleave=2"),
        "passes_only": FUSION_ALONE,
    },
    {
        "opt": 3,
        "flags": ("-force-vector-width=8", "-prefer-predicate-over-epilogue=predicate-dont-vectorize"),
        "runtime_trips": True,
    },
    {
        "opt": 3,
        "flags": ("-unroll-count=2",),
        "unrolled_kernels": 1000,
        "expand_intrinsics": True,
        "branches": True,
        "index_bits": 32,
    },
    {"opt": 2, "passes": NO_PASSES, "vector_lanes": 4},
    {"opt": 3, "fast_math": "fast"},
)
_SWEPT_CPUS = ("x86-64", "haswell", "x86-64-v4", "generic", "neoverse-v1", "neoverse-v2", "generic-rv64")


def matrix(build: Build, pins: Values) -> list[Settings]:
    base, found = build.resolve(pins), []
    for values in _SWEEP:
        found.append(base.updated(values))
    for cpu in candidate_cpus(pins, build.release):
        for bits in cpu.vector_bits[:2] if cpu.name in _SWEPT_CPUS or "cpu" in pins else ():
            rolled = base.updated({**cpu_values(cpu, bits), "opt": 3, "passes_only": FUSION_ALONE})
            found += [rolled, rolled.updated(_STRAIGHT)]
            if cpu.arch != "x86_64" and bits:
                found += [rolled.updated({"known_length": True}), rolled.updated({"runtime_trips": True})]
    return list(dict.fromkeys(settings.pinned(pins) for settings in found))
