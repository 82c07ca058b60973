"""Which settings `check` sweeps on LLVM, and how hunts sample them."""

from collections.abc import Iterator
from random import Random
from typing import Any, Protocol

from compiler.hlo.ir import Module
from compiler.toolchain import cpus
from compiler.toolchain.cpus import CPUS, HOST_ARCH, Cpu, Execution
from compiler.toolchain.options import NO_PASSES
from fuzzer import llvm_flags
from fuzzer.generate.policy import weighted
from fuzzer.settings import Settings, Values

MACHINE = ("arch", "cpu", "features", "vector_bits", "known_length")
FUSION_ALONE, NO_HLO_PASSES = ("fusion",), (NO_PASSES,)
_BOTH_FUSIONS = ("multi-output-fusion", "fusion")


class Build(Protocol):
    """What these choices depend on."""

    @property
    def release(self) -> int: ...

    @property
    def flag_names(self) -> frozenset[str]: ...

    def takes_style(self, name: str, arch: str) -> bool: ...

    def takes_passes(self, passes: str) -> bool: ...

    def resolve(self, pins: Values, recorded: Values | None = None) -> Settings: ...


def _values(cpu: Cpu, vector_bits: int | None = None) -> dict[str, Any]:
    bits = cpu.vector_bits[0] if vector_bits is None else vector_bits
    return {"arch": cpu.arch, "cpu": cpu.name, "features": cpu.features, "vector_bits": bits}


def _candidates(pins: Values, release: int) -> list[Cpu]:
    named = [cpu for cpu in CPUS if cpu.name == pins.get("cpu")]
    arch = pins.get("arch") or (named[0].arch if named else HOST_ARCH)
    if "cpu" in pins:
        scalable = (256,) if arch != "x86_64" else (0,)
        return [cpu for cpu in named if cpu.arch == arch] or [Cpu(arch, pins["cpu"], vector_bits=scalable)]
    return [cpu for cpu in CPUS if cpu.arch == arch and cpu.since <= release]


def machine(pins: Values, release: int) -> Values:
    """The default for what the pins leave open about the machine."""
    candidates = _candidates(pins, release)
    return _values(candidates[0] if "cpu" in pins else cpus.default_cpu(candidates[0].arch, release))


def plainer_machines(settings: Settings) -> Iterator[Settings]:
    """Earlier, and so more common, CPUs of the same architecture."""
    options = settings.llvm
    for name in ("x86-64", "x86-64-v2", "haswell", "x86-64-v4", "generic", "neoverse-v1"):
        cpu, current = cpus.find_cpu(options.arch, name), cpus.find_cpu(options.arch, options.cpu)
        if cpu and current and CPUS.index(cpu) < CPUS.index(current):
            yield settings.updated(
                _values(cpu, options.vector_bits if options.vector_bits in cpu.vector_bits else None)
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
    for cpu in _candidates(pins, build.release):
        for bits in cpu.vector_bits[:2] if cpu.name in _SWEPT_CPUS or "cpu" in pins else ():
            rolled = base.updated({**_values(cpu, bits), "opt": 3, "passes_only": FUSION_ALONE})
            found += [rolled, rolled.updated(_STRAIGHT)]
            if cpu.arch != "x86_64" and bits:
                found += [rolled.updated({"known_length": True}), rolled.updated({"runtime_trips": True})]
    return list(dict.fromkeys(settings.pinned(pins) for settings in found))


_LEVELS = {3: 10, 2: 5, 1: 1, 0: 0.3}
_FAST_MATH = {"off": 16, "contract": 1, "reassoc": 1.5, "fast": 1.5}
_PIPELINES = {"standard": 8, "back end": 0.6, "one": 0.8, "several": 1}
_EXECUTIONS = {Execution.NATIVE: 1.0, Execution.RETARGETED: 0.6, Execution.EMULATED: 0.3}


def _pipeline(build: Build, rng: Random) -> str:
    kind = weighted(rng, _PIPELINES)
    if kind in ("standard", "back end"):
        return "" if kind == "standard" else NO_PASSES
    passes = rng.choices(llvm_flags.PASSES, k=1 if kind == "one" else rng.randint(2, 5))
    return ",".join(name for name in passes if build.takes_passes(name))


def sample(build: Build, rng: Random, pins: Values) -> Settings:
    candidates = _candidates(pins, build.release)
    cpu = weighted(rng, {c: _EXECUTIONS[cpus.execution(c.arch, c.name, c.features)] for c in candidates})
    flags = tuple(
        f"-{name}={rng.choice(flag.values)}"
        for name, flag in llvm_flags.FLAGS.items()
        if rng.random() < flag.chance and name in build.flag_names and flag.arch in ("", cpu.arch)
    )
    values = _values(cpu, rng.choice(cpu.vector_bits))
    values |= {"known_length": cpu.arch != "x86_64" and bool(values["vector_bits"]) and rng.random() < 0.5}
    values |= {
        "opt": weighted(rng, _LEVELS),
        "passes": _pipeline(build, rng),
        "fast_math": weighted(rng, _FAST_MATH),
    }
    if cpus.execution(cpu.arch, cpu.name, cpu.features) is Execution.RETARGETED:
        values["own_back_end"] = rng.random() < 0.3
    return Settings().updated({**values, "flags": flags if rng.random() < 0.85 else ()}).pinned(pins)


# The chance of each two-way choice going the unusual way.
_SWITCHES = {
    "linear": 0.15,
    "column_major": 0.06,
    "backward": 0.1,
    "runtime_trips": 0.25,
    "test_first": 0.2,
    "branches": 0.2,
    "expand_intrinsics": 0.35,
    "float_minmax": 0.5,
    "native_half": 0.7,
    "stack_slots": 0.08,
    "outline": 0.02,
    "noalias": 0.08,
    "inbounds": 0.1,
    "wrap_flags": 0.15,
    "aligned": 0.15,
}
_HLO_PASSES = {FUSION_ALONE: 5, _BOTH_FUSIONS: 4, (): 1.5, NO_HLO_PASSES: 0.2}
_STRAIGHT_WORK = 500  # elements times instructions


def sample_style(build: Build, rng: Random, pins: Values, module: Module) -> Values:
    arch, usual = _candidates(pins, build.release)[0].arch, Settings()
    values: dict[str, Any] = {name: usual[name] != (rng.random() < p) for name, p in _SWITCHES.items()}
    for name in ("float_minmax", "native_half"):
        values[name] = values[name] and build.takes_style(name, arch)
    values["index_bits"] = 32 if rng.random() < 0.3 else 64
    values["unrolled_kernels"] = rng.choice((0, 4, 4, 4, 4, 4, 16))
    values["stack_bytes"] = rng.choice((0, 256, 256, 4096))
    values["passes_only"] = weighted(rng, _HLO_PASSES)
    form, most = rng.random(), max(_STRAIGHT_WORK // module.instruction_count, 4)
    lanes = rng.choice((2, 4, 4, 8, 8, 16, 32, 3)) if rng.random() < 0.12 else 1
    values["straight"] = min(rng.choice((16, 32, 64)), most) // lanes if form < 0.65 else 0
    values["vector_lanes"] = lanes
    return {name: pins.get(name, value) for name, value in values.items()}
