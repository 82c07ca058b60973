"""A module after each pass, from wherever `fuzz replay` is pointed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from compiler.errors import UnsupportedError, UserError
from compiler.hlo.ir import Module
from compiler.hlo.shape import flatten
from compiler.hlo.verifier import require_runnable
from compiler.interpreter.conversion import convert
from fuzzer.case.case import Case, load_case, with_inputs_from
from fuzzer.case.inputs import Inputs
from fuzzer.check.check import own_settings
from fuzzer.generate.inputs import choose_inputs
from fuzzer.oracle.freedoms import Freedoms
from fuzzer.targets import replay
from fuzzer.targets.llvm.target import LlvmTarget
from fuzzer.targets.registry import open_target
from fuzzer.targets.replay import Change, Stage
from fuzzer.targets.settings import Values
from fuzzer.targets.stablehlo.converter import converter_for
from fuzzer.targets.target import Target, Trial
from fuzzer.targets.xla import blame as xla
from fuzzer.targets.xla.freedoms import XLA
from fuzzer.targets.xla.target import XlaTarget
from fuzzer.triage import traces


@dataclass(frozen=True)
class Recording:
    original: Module
    stages: Sequence[Stage]  # the first is the original
    inputs: Inputs
    freedoms: Freedoms

    def first_change(self) -> Change | None:
        return replay.first_change(self.original, self.stages[1:], self.inputs, self.freedoms)

    def states(self, change: Change | None) -> list[tuple[str, str]]:
        """Each pass, and what is known of the result after it."""
        found, passed = [], False
        for stage in self.stages:
            is_it = change is not None and stage is change.stage
            state = (
                "CHANGED"
                if is_it
                else ""
                if passed
                else f"not interpreted: {stage.module}"
                if isinstance(stage.module, str)
                else "same"
            )
            found.append((stage.name, state))
            passed |= is_it
        return found


def record(target: Target, case: Case, pins: Values) -> Recording:
    require_runnable(case.module)
    settings = own_settings(target, case, pins) or target.resolve(pins)
    trial = Trial(case.module, settings, case.inputs or choose_inputs(case.module, case.seed or 0))
    if isinstance(target, XlaTarget):
        stages = xla.stages(target, trial)
        if not stages:
            raise UnsupportedError("XLA stopped before its first pass; `fuzz check` says why")
    else:
        assert isinstance(target, LlvmTarget)
        stages = replay.our_stages(target, trial, every_pass=True)
    return Recording(
        case.module, [Stage(replay.INPUT, case.module), *stages], trial.inputs, target.freedoms(settings)
    )


def _traced_inputs(folder: Path, module: Module) -> Inputs | None:
    for path in folder.glob("0000.*.trace.pb"):
        leaves = flatten(tuple(map(traces.read_value, traces.read_trace(path).trace.bbargs)))
        if [x.shape for x in leaves] == [shape.dims for shape in module.argument_shapes]:
            return Inputs.single(
                [convert(x, shape.type) for x, shape in zip(leaves, module.argument_shapes, strict=True)]
            )
    return None


def load(
    path: Path, target: str | None, pins: Values, inputs: Path | None, number: int | None, seed: int | None
) -> Recording:
    trace = path / traces.COMPILATION if path.is_dir() else path
    if not path.is_dir() and path.suffix != ".pb":
        case = load_case(path, inputs, number, converter_for(target)).reseeded(seed)
        return record(open_target(target or case.target or "llvm"), case, pins)
    stages = (
        traces.read_stages(trace)
        if trace.exists() or not path.is_dir()
        else replay.dumped_stages(path, number)
    )
    first = stages[0].module if stages else "it holds no passes"
    if isinstance(first, str):
        raise UserError(f"{path}: {first}")
    case = with_inputs_from(replace(Case(first), inputs=_traced_inputs(trace.parent, first)), inputs)
    return Recording(first, stages, case.inputs or choose_inputs(first, seed or 0), XLA)
