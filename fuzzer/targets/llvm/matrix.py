"""The CPUs that the pins leave open, and the settings that `check` sweeps on LLVM."""

from collections.abc import Sequence

from compiler.hlo.ir import Module
from compiler.hlo.types import BF16, F16
from compiler.toolchain import cpus
from compiler.toolchain.archs import ARCHS, HOST, Arch, Cpu
from compiler.toolchain.options import NO_PASSES
from fuzzer.targets.llvm.settings import FUSION_ALONE, NO_HLO_PASSES, LlvmSettings, cpu_values
from fuzzer.targets.settings import Values


def candidate_cpus(pins: Values, release: int) -> tuple[Arch, list[Cpu]]:
    owners = (arch for arch in ARCHS.values() if arch.cpu(pins.get("cpu", "")))
    arch = ARCHS[pins["arch"]] if "arch" in pins else next(owners, HOST)
    if "cpu" not in pins:
        return arch, [cpu for cpu in arch.cpus if cpu.since <= release]
    unlisted = Cpu(pins["cpu"], vector_bits=(256 if arch.is_scalable else 0,))
    return arch, [cpu for cpu in arch.cpus if cpu.name == pins["cpu"]] or [unlisted]


def default_machine(pins: Values, release: int) -> Values:
    arch, candidates = candidate_cpus(pins, release)
    return cpu_values(arch, candidates[0] if "cpu" in pins else cpus.default_cpu(arch.name, release))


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


def called_for(module: Module) -> list[Values]:
    """What only some programs need: vectors as wide as their rows, and LLVM's own 16-bit floats."""
    types = {leaf.type for i in module.all_instructions() for leaf in i.shape.leaves()}
    native = {name: True for name, type_ in (("native_half", F16), ("native_bfloat", BF16)) if type_ in types}
    found: list[Values] = [{"opt": 2, "passes_only": FUSION_ALONE, **native}] if native else []
    if widths := row_widths(module):
        vectors = {"passes_only": FUSION_ALONE, "vector_lanes": widths[0], **native}
        found += [{"opt": 3, **vectors, **_STRAIGHT}, {"opt": 2, "passes": NO_PASSES, **vectors}]
    return found


def row_widths(module: Module) -> list[int]:
    """The lengths of its arguments' rows, where a vector could hold one."""
    return [shape.dims[-1] for shape in module.argument_shapes if shape.dims and 1 < shape.dims[-1] <= 32]


def matrix(base: LlvmSettings, pins: Values, release: int, own: Sequence[Values] = ()) -> list[LlvmSettings]:
    found, (arch, candidates) = [base.updated(values) for values in _SWEEP], candidate_cpus(pins, release)
    found += [base.updated(values) for values in own]
    for cpu in candidates:
        for bits in cpu.vector_bits[:2] if cpu.swept or "cpu" in pins else ():
            rolled = base.updated({**cpu_values(arch, cpu, bits), "opt": 3, "passes_only": FUSION_ALONE})
            found += [rolled, rolled.updated(_STRAIGHT)]
            if arch.is_scalable and bits:
                found += [rolled.updated({"known_length": True}), rolled.updated({"runtime_trips": True})]
    return list(dict.fromkeys(settings.pinned(pins) for settings in found))
