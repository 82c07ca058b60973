"""How hunts sample settings on LLVM."""

from collections.abc import Sequence
from random import Random
from typing import Any

from compiler.codegen import idioms
from compiler.hlo.cost import operations
from compiler.hlo.ir import Module
from compiler.toolchain import cpus
from compiler.toolchain.archs import HOST, Arch
from compiler.toolchain.cpus import Execution
from compiler.toolchain.options import NO_PASSES
from fuzzer.generate.policy import weighted
from fuzzer.targets.llvm import flags as llvm_flags
from fuzzer.targets.llvm import probes
from fuzzer.targets.llvm.matrix import candidate_cpus, row_widths
from fuzzer.targets.llvm.runner import LlvmRunner
from fuzzer.targets.llvm.settings import FUSION_ALONE, NO_HLO_PASSES, LlvmSettings, cpu_values
from fuzzer.targets.settings import Values

_PER_PROGRAM = 4  # settings that each program is checked under
_LEVELS = {3: 10, 2: 5, 1: 0.6, 0: 0.15}
_FOREIGN_LEVELS = {3: 9, 2: 5, 1: 0.8, 0: 1}  # at -O0, a back end has another instruction selector
_FAST_MATH = {"off": 16, "contract": 0.7, "reassoc": 1.5, "fast": 1.5}
# The vectorizers with a few passes around them cost a third of a standard pipeline, and see IR that it
# would have tidied away.
_PIPELINES = {"standard": 6, "vectorizers": 5, "back end": 0.5, "one": 0.4, "several": 0.6}
# The optimizer's bugs cost less to find on the host, so elsewhere more of the time goes to the back end.
_FOREIGN_PIPELINES = {"standard": 6, "vectorizers": 3.5, "back end": 2.5, "one": 0.2, "several": 0.3}
_UNFLAGGED, _FOREIGN_UNFLAGGED = 0.03, 0.25  # the chance that no flag is set
_TIDYING = {"sroa": 0.9, "early-cse": 0.6, "instcombine": 0.55, "reassociate": 0.15, "simplifycfg": 0.7}
_LOOP_FORM = {"loop(loop-rotate)": 1, "loop-mssa(licm)": 0.7, "loop(indvars)": 0.4, "gvn": 0.15}
_LOOP_CHANGES = {"loop(loop-interchange)": 0.05, "loop-fusion": 0.05, "loop-distribute": 0.05}
_VECTORIZERS = {"loop-vectorize": 1, "slp-vectorizer": 1, "vector-combine": 0.4, "instcombine": 0.4}
_EXECUTIONS = {Execution.NATIVE: 1.0, Execution.RETARGETED: 0.6, Execution.EMULATED: 0.3}
_EXPOSING = 0.35  # the chance of `expose_poison`


def _pipeline(runner: LlvmRunner, rng: Random, arch: Arch) -> str:
    kind = weighted(rng, _PIPELINES if arch is HOST else _FOREIGN_PIPELINES)
    if kind in ("standard", "back end"):
        return "" if kind == "standard" else NO_PASSES
    if kind == "vectorizers":
        stages = (_TIDYING, _LOOP_FORM, _LOOP_CHANGES, _VECTORIZERS)
        passes = [name for stage in stages for name, chance in stage.items() if rng.random() < chance]
    else:
        passes = rng.choices(llvm_flags.PASSES, k=1 if kind == "one" else rng.randint(2, 5))
    return ",".join(name for name in passes if runner.takes_passes(name))


def _one(runner: LlvmRunner, rng: Random, pins: Values) -> LlvmSettings:
    arch, candidates = candidate_cpus(pins, runner.release)
    cpu = weighted(rng, {c: _EXECUTIONS[cpus.execution(arch.name, c.name, c.features)] for c in candidates})
    flags = tuple(
        f"-{name}={rng.choice(flag.values)}"
        for name, flag in llvm_flags.FLAGS.items()
        if rng.random() < flag.chance
        if flag.arch in ("", arch.name) and flag.since <= runner.release
    )
    values = cpu_values(arch, cpu, rng.choice(cpu.vector_bits))
    values |= {"known_length": arch.is_scalable and bool(values["vector_bits"]) and rng.random() < 0.5}
    values |= {
        "opt": weighted(rng, _LEVELS if arch is HOST else _FOREIGN_LEVELS),
        "passes": _pipeline(runner, rng, arch),
        "fast_math": weighted(rng, _FAST_MATH),
        "expose_poison": rng.random() < _EXPOSING,
    }
    if cpus.execution(arch.name, cpu.name, cpu.features) is Execution.RETARGETED:
        values["own_back_end"] = rng.random() < 0.3
    values["count_changes"] = pins.get("passes", "") not in ("", NO_PASSES)
    values["flags"] = () if rng.random() < (_UNFLAGGED if arch is HOST else _FOREIGN_UNFLAGGED) else flags
    return LlvmSettings().updated(values).pinned(pins).spelt_for(runner.known_flags)


# The chance of each two-way choice going the unusual way.
_SWITCHES = {
    "linear": 0.15,
    "column_major": 0.06,
    "backward": 0.1,
    "runtime_trips": 0.25,
    "test_first": 0.2,
    "branches": 0.2,
    "logical_selects": 0.4,
    "expand_intrinsics": 0.35,
    "clamped_converts": 0.35,
    "float_minmax": 0.5,
    "native_half": 0.7,
    "native_bfloat": 0.6,
    "stack_slots": 0.08,
    "outline": 0.02,
    "inbounds": 0.1,
    "wrap_flags": 0.15,
    "aligned": 0.15,
}
# The chance of each idiom, in the styles that have any. Those on integers compete for the same ops.
_WITH_IDIOMS, _IDIOMS = (
    0.55,
    {**dict.fromkeys(idioms.NAMES, 0.4), **dict.fromkeys(idioms.ON_INTEGERS, 0.17), "packed": 0.35},
)
_SIZES = {"off": 14, "optsize": 1, "minsize": 0.6}
_HLO_PASSES = {FUSION_ALONE: 5, ("multi-output-fusion", "fusion"): 5, (): 1, NO_HLO_PASSES: 0.15}
# Up to so many operations on elements, and so many lines of IR, a whole program may be written out.
_STRAIGHT_WORK, _STRAIGHT_LINES = 300, 450
# Loops with an unrolled nest inside cost several times what the other forms do.
_SMALL_FORMS = {"straight": 13, "straight vectors": 7.5, "loops": 0.3, "short loops unrolled": 0.2}
_LARGE_FORMS = {"loops": 15, "short loops unrolled": 3, "vector loops": 3}
_FOREIGN_VECTORS = 2.5  # multiplies the weight of explicit vectors, for a machine other than the host


def _form(rng: Random, module: Module, arch: Arch) -> Values:
    """Whether the program becomes loops or straight-line code, on scalars or vectors."""
    forms = _SMALL_FORMS if operations(module) <= _STRAIGHT_WORK else _LARGE_FORMS
    boost = 1 if arch is HOST else _FOREIGN_VECTORS
    form = weighted(
        rng, {name: weight * (boost if "vector" in name else 1) for name, weight in forms.items()}
    )
    widths = row_widths(module)
    lanes = rng.choice(widths) if widths and rng.random() < 0.75 else rng.choice((2, 4, 4, 8, 8, 16, 3))
    lanes = min(lanes, max([2, *(size for shape in module.argument_shapes for size in shape.dims)]))
    return {
        "straight": 256 if "straight" in form else rng.choice((2, 4, 4, 8)) if "unrolled" in form else 0,
        "vector_lanes": lanes if "vector" in form else 1,
        # Loops get run-time checks, but straight-line code that may alias is hardly ever vectorized.
        "noalias": rng.random() > (0.01 if form == "straight" else 0.1),
        "unrolled_kernels": rng.choice((0, 0, 0, 0, 0, 4, 4)),
    }


def _style(rng: Random, pins: Values, module: Module, arch: Arch) -> Values:
    usual = LlvmSettings.defaults()
    values: dict[str, Any] = {name: usual[name] != (rng.random() < p) for name, p in _SWITCHES.items()}
    values["index_bits"] = 32 if rng.random() < 0.3 else 64
    values["stack_bytes"] = rng.choice((0, 256, 256, 4096))
    chosen = [name for name, chance in _IDIOMS.items() if rng.random() < chance]
    values["idioms"] = tuple(rng.sample(chosen, len(chosen))) if rng.random() < _WITH_IDIOMS else ()
    values["size"] = weighted(rng, _SIZES)
    values["passes_only"] = weighted(rng, _HLO_PASSES)
    values |= _form(rng, module, arch)
    return {name: pins.get(name, value) for name, value in values.items()}


def sample(runner: LlvmRunner, rng: Random, choices: Sequence[Values]) -> list[LlvmSettings]:
    """`choices` are the pins, once for each architecture.

    Of several, a program goes to each, since one back end would mostly say the same thing four times.
    """
    again = [pins for pins in choices if pins.get("arch") == HOST.name]  # for the optimizer's sake
    pins, *others = [*choices, *again] if len(choices) > 1 else [*choices] * _PER_PROGRAM
    first = _one(runner, rng, pins)
    sampled = [first, *(_one(runner, rng, {**pins, "fast_math": first.fast_math}) for pins in others)]
    if len(choices) > 1:
        rng.shuffle(sampled)  # or the same machines would always share a style
    return sorted(sampled, key=lambda each: each.arch == HOST.name)  # the first sets the size of a batch


def tailor(
    runner: LlvmRunner, rng: Random, pins: Values, module: Module, sampled: Sequence[LlvmSettings]
) -> list[LlvmSettings]:
    def style(settings: LlvmSettings) -> Values:
        values = _style(rng, pins, module, settings.machine)
        too_long = values["straight"] and runner.ir_lines(module, settings.updated(values)) > _STRAIGHT_LINES
        return {**values, "straight": pins.get("straight", 0)} if too_long else values

    sharing = 2 if len(sampled) <= _PER_PROGRAM else 3  # so many settings are given the same IR
    styles = [style(settings) for settings in sampled[::sharing]]
    return [
        supported(runner, settings.updated(styles[number // sharing]), pins)
        for number, settings in enumerate(sampled)
    ]


def supported(runner: LlvmRunner, settings: LlvmSettings, pins: Values) -> LlvmSettings:
    """Without the styles that this build lacks for this machine, unless they are pinned."""
    wanted = (name for name in probes.STYLES if getattr(settings, name) and name not in pins)
    lacking: dict[str, Any] = {name: False for name in wanted if not runner.takes_style(name, settings)}
    known = tuple(name for name in settings.idioms if idioms.SINCE.get(name, 0) <= runner.release)
    lacking |= {"idioms": known} if known != settings.idioms else {}
    return settings.updated(lacking) if lacking else settings
