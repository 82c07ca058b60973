"""Reads whatever `fuzz replay` is pointed at: a case, a folder of dumps, or a folder of traces."""

from dataclasses import replace
from pathlib import Path

from compiler.errors import UserError
from compiler.hlo.ir import Module
from compiler.hlo.shape import flatten
from compiler.interpreter.conversion import convert
from fuzzer.case.case import Case, load_case, with_inputs_from
from fuzzer.case.inputs import Inputs
from fuzzer.generate.inputs import choose_inputs
from fuzzer.targets.registry import FOLDER_FREEDOMS, open_target, read_dumps, settings_of, spec_for
from fuzzer.targets.settings import Values
from fuzzer.targets.stablehlo.converter import converter_for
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


def load(
    path: Path, spec: str | None, pins: Values, inputs: Path | None, number: int | None, seed: int | None
) -> Recording:
    trace = path / traces.COMPILATION if path.is_dir() else path
    if not path.is_dir() and path.suffix != ".pb":
        case = load_case(path, inputs, number, converter_for(spec)).reseeded(seed)
        target = open_target(spec_for(case, spec))
        chosen = case.inputs or choose_inputs(case.module, case.seed or 0)
        return record(target, Trial(case.module, settings_of(target, case, pins), chosen))
    stages = traces.read_stages(trace) if trace.exists() or not path.is_dir() else read_dumps(path, number)
    first = stages[0].module if stages else "it holds no passes"
    if isinstance(first, str):
        raise UserError(f"{path}: {first}")
    case = with_inputs_from(replace(Case(first), inputs=_traced_inputs(trace.parent, first)), inputs)
    return Recording(first, stages, case.inputs or choose_inputs(first, seed or 0), FOLDER_FREEDOMS)
