"""How hunts sample settings on LLVM."""

from collections.abc import Sequence
from random import Random
from typing import Any

from compiler.hlo.cost import operations
from compiler.hlo.ir import Module
from compiler.toolchain import cpus
from compiler.toolchain.cpus import Execution
from compiler.toolchain.options import NO_PASSES
from fuzzer.generate.policy import weighted
from fuzzer.targets.llvm import flags as llvm_flags
from fuzzer.targets.llvm.matrix import candidate_cpus
from fuzzer.targets.llvm.runner import STYLE_PROBES, LlvmRunner
from fuzzer.targets.llvm.settings import FUSION_ALONE, NO_HLO_PASSES, LlvmSettings, cpu_values
from fuzzer.targets.settings import Values

_PER_PROGRAM = 4  # settings that each program is checked under
_LEVELS = {3: 10, 2: 5, 1: 0.6, 0: 0.15}
_FAST_MATH = {"off": 16, "contract": 0.7, "reassoc": 1.5, "fast": 1.5}
# The vectorizers with a few passes around them cost a third of a standard pipeline, and see IR that it
# would have tidied away.
_PIPELINES = {"standard": 6, "vectorizers": 5, "back end": 0.5, "one": 0.4, "several": 0.6}
_TIDYING = {"sroa": 0.9, "early-cse": 0.6, "instcombine": 0.55, "reassociate": 0.15, "simplifycfg": 0.7}
_LOOP_FORM = {"loop(loop-rotate)": 1, "loop-mssa(licm)": 0.7, "loop(indvars)": 0.4, "gvn": 0.15}
_LOOP_CHANGES = {"loop(loop-interchange)": 0.05, "loop-fusion": 0.05, "loop-distribute": 0.05}
_VECTORIZERS = {"loop-vectorize": 1, "slp-vectorizer": 1, "vector-combine": 0.4, "instcombine": 0.4}
_EXECUTIONS = {Execution.NATIVE: 1.0, Execution.RETARGETED: 0.6, Execution.EMULATED: 0.3}
_EXPOSING = 0.35  # the chance of `expose_poison`


def _pipeline(runner: LlvmRunner, rng: Random) -> str:
    kind = weighted(rng, _PIPELINES)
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
        if rng.random() < flag.chance and name in runner.flag_names
        if flag.arch in ("", arch.name) and flag.since <= runner.release
    )
    values = cpu_values(arch, cpu, rng.choice(cpu.vector_bits))
    values |= {"known_length": arch.is_scalable and bool(values["vector_bits"]) and rng.random() < 0.5}
    values |= {
        "opt": weighted(rng, _LEVELS),
        "passes": _pipeline(runner, rng),
        "fast_math": weighted(rng, _FAST_MATH),
        "expose_poison": rng.random() < _EXPOSING,
    }
    if cpus.execution(arch.name, cpu.name, cpu.features) is Execution.RETARGETED:
        values["own_back_end"] = rng.random() < 0.3
    return LlvmSettings().updated({**values, "flags": flags if rng.random() < 0.97 else ()}).pinned(pins)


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
    "stack_slots": 0.08,
    "outline": 0.02,
    "inbounds": 0.1,
    "wrap_flags": 0.15,
    "aligned": 0.15,
}
_HLO_PASSES = {FUSION_ALONE: 5, ("multi-output-fusion", "fusion"): 5, (): 1, NO_HLO_PASSES: 0.15}
# Up to so many operations on elements, and so many lines of IR, a whole program may be written out.
_STRAIGHT_WORK, _STRAIGHT_LINES = 300, 450
# Loops with an unrolled nest inside cost several times what the other forms do.
_SMALL_FORMS = {"straight": 13, "straight vectors": 7.5, "loops": 0.3, "short loops unrolled": 0.2}
_LARGE_FORMS = {"loops": 15, "short loops unrolled": 3, "vector loops": 3}


def _form(rng: Random, module: Module) -> Values:
    """Whether the program becomes loops or straight-line code, on scalars or vectors."""
    form = weighted(rng, _SMALL_FORMS if operations(module) <= _STRAIGHT_WORK else _LARGE_FORMS)
    widths = [shape.dims[-1] for shape in module.argument_shapes if shape.dims and 1 < shape.dims[-1] <= 32]
    lanes = rng.choice(widths) if widths and rng.random() < 0.75 else rng.choice((2, 4, 4, 8, 8, 16, 3))
    lanes = min(lanes, max([2, *(size for shape in module.argument_shapes for size in shape.dims)]))
    return {
        "straight": 256 if "straight" in form else rng.choice((2, 4, 4, 8)) if "unrolled" in form else 0,
        "vector_lanes": lanes if "vector" in form else 1,
        # Loops get run-time checks, but straight-line code that may alias is hardly ever vectorized.
        "noalias": rng.random() > (0.01 if form == "straight" else 0.1),
        "unrolled_kernels": rng.choice((0, 0, 0, 0, 0, 4, 4)),
    }


def _style(runner: LlvmRunner, rng: Random, pins: Values, module: Module) -> Values:
    arch, usual = candidate_cpus(pins, runner.release)[0], LlvmSettings.defaults()
    values: dict[str, Any] = {name: usual[name] != (rng.random() < p) for name, p in _SWITCHES.items()}
    for name in STYLE_PROBES:
        values[name] = values[name] and runner.takes_style(name, arch)
    values["index_bits"] = 32 if rng.random() < 0.3 else 64
    values["stack_bytes"] = rng.choice((0, 256, 256, 4096))
    values["passes_only"] = weighted(rng, _HLO_PASSES)
    values |= _form(rng, module)
    return {name: pins.get(name, value) for name, value in values.items()}


def sample(runner: LlvmRunner, rng: Random, pins: Values) -> list[LlvmSettings]:
    first = _one(runner, rng, pins)
    shared = {**pins, "fast_math": first.fast_math}
    return [first, *(_one(runner, rng, shared) for _ in range(_PER_PROGRAM - 1))]


def tailor(
    runner: LlvmRunner, rng: Random, pins: Values, module: Module, sampled: Sequence[LlvmSettings]
) -> list[LlvmSettings]:
    def style(settings: LlvmSettings) -> Values:
        values = _style(runner, rng, pins, module)
        too_long = values["straight"] and runner.ir_lines(module, settings.updated(values)) > _STRAIGHT_LINES
        return {**values, "straight": pins.get("straight", 0)} if too_long else values

    styles = [style(settings) for settings in sampled[::2]]
    return [settings.updated(styles[number // 2]) for number, settings in enumerate(sampled)]
