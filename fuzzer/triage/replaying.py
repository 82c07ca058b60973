"""Reads whatever `fuzz replay` is pointed at: a case, a folder of dumps, or a folder of traces."""

from dataclasses import replace
from pathlib import Path

from compiler.errors import UserError
from compiler.hlo.ir import Module
from compiler.hlo.shape import flatten
from compiler.hlo.verifier import require_runnable
from compiler.interpreter.conversion import convert
from fuzzer.case.case import Case, load_case, with_inputs_from
from fuzzer.case.inputs import Inputs
from fuzzer.check.model.examine import Report, quiet
from fuzzer.check.model.subject import Subject
from fuzzer.check.program import Program
from fuzzer.check.sweep import check_case
from fuzzer.oracle.freedoms import Freedoms
from fuzzer.reduce.suspicion import settled
from fuzzer.targets.registry import FOLDER_FREEDOMS, open_target, read_dumps, settings_of, spec_for
from fuzzer.targets.result import Verdict
from fuzzer.targets.settings import Values
from fuzzer.targets.stablehlo.converter import converter_for
from fuzzer.targets.target import Target
from fuzzer.targets.trial import Trial
from fuzzer.triage import traces
from fuzzer.triage.recording import Recording, record


def _traced_inputs(folder: Path, module: Module) -> Inputs | None:
    for path in folder.glob("0000.*.trace.pb"):
        leaves = flatten(tuple(map(traces.read_value, traces.read_trace(path).trace.bbargs)))
        if [x.shape for x in leaves] == [shape.dims for shape in module.argument_shapes]:
            return Inputs.single(
                [convert(x, shape.type) for x, shape in zip(leaves, module.argument_shapes, strict=True)]
            )
    return None


def _deep_subject(program: Program, freedoms: Freedoms) -> Subject | None:
    """None if the oracle can judge the program."""
    bounds = program.bounds(freedoms)
    is_judged = bounds is not None and bounds.expectation.inputs.count and not bounds.unjudged
    return program.subject if not is_judged and program.needs_noise(bounds) else None


def _on_target(target: Target, case: Case, pins: Values, report: Report) -> Recording:
    """Of a miscompiled model, only the piece that proves it is replayed."""
    require_runnable(case.module)
    settings, program = (
        settings_of(target, case, pins),
        Program(case.module, case.inputs, case.seed or 0, report),
    )
    subject = _deep_subject(program, target.freedoms(settings))
    if subject is None:
        return record(target, Trial(case.module, settings, program.inputs))
    worst = settled(target, check_case(target, case, [settings], report=report).worst, report)
    if worst.verdict is Verdict.WRONG:
        return replace(record(target, worst.trial), failure=worst)
    report("recording the passes")
    return replace(
        record(target, Trial(case.module, settings, subject.inputs)), subject=subject, report=report
    )


def load(
    path: Path,
    spec: str | None,
    pins: Values,
    inputs: Path | None,
    number: int | None,
    seed: int | None,
    report: Report = quiet,
) -> Recording:
    trace = path / traces.COMPILATION if path.is_dir() else path
    if not path.is_dir() and path.suffix != ".pb":
        case = load_case(path, inputs, number, converter_for(spec)).reseeded(seed)
        return _on_target(open_target(spec_for(case, spec)), case, pins, report)
    stages = traces.read_stages(trace) if trace.exists() or not path.is_dir() else read_dumps(path, number)
    first = stages[0].module if stages else "it holds no passes"
    if isinstance(first, str):
        raise UserError(f"{path}: {first}")
    case = with_inputs_from(replace(Case(first), inputs=_traced_inputs(trace.parent, first)), inputs)
    program = Program(first, case.inputs, seed or 0, report)
    subject = _deep_subject(program, FOLDER_FREEDOMS)
    chosen = subject.inputs if subject else program.inputs
    return Recording(first, stages, chosen, FOLDER_FREEDOMS, subject=subject, report=report)
