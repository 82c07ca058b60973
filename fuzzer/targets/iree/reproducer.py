"""Writes the StableHLO, and a script that shows the bug with iree-compile and iree-run-module alone."""

import shlex

import numpy as np

from compiler.hlo.types import F32, F64, Array, type_of
from fuzzer.oracle.judge import expect
from fuzzer.targets.diagnosis import Diagnosis, fenced, render
from fuzzer.targets.expected_bits import expected_bits
from fuzzer.targets.iree.errors import INVALID_IR
from fuzzer.targets.iree.freedoms import IREE
from fuzzer.targets.iree.mlir.spelling import element_type
from fuzzer.targets.iree.runner import ENTRY, compile_seconds
from fuzzer.targets.iree.settings import IreeSettings
from fuzzer.targets.iree.stablehlo import to_stablehlo
from fuzzer.targets.result import CERTAIN
from fuzzer.targets.trial import Trial

NAMES = ("case.mlir", "run.sh", "allowed.txt", "before.mlir", "after.mlir")
_LONGEST_TEXT = 256  # elements of an input that is written on the command line


def _is_written_out(x: Array) -> bool:
    """Whether iree-run-module reads these values from text, bit for bit."""
    type_ = type_of(x)
    is_ordinary = type_ in (F32, F64) and bool(
        ((x == 0) | np.isfinite(x) & (abs(x) >= type_.finfo.tiny)).all()
    )
    return 0 < x.size <= _LONGEST_TEXT and (is_ordinary or type_.is_integer)


def _input_flag(number: int, x: Array) -> str:
    type_ = type_of(x)
    element = f"cf{type_.bits}" if type_.is_complex else element_type(type_)
    values = x.ravel().tolist() if _is_written_out(x) else None
    contents = ",".join(map(str, values)) if values else f"@arg{number}.bin" if x.size else ""
    return shlex.quote(f"--input={'x'.join([*map(str, x.shape), element])}={contents}")


def _compile_arguments(settings: IreeSettings) -> str:
    return shlex.join(settings.flags())


def _run_arguments(trial: Trial[IreeSettings]) -> str:
    inputs = (_input_flag(k, x) for k, x in enumerate(trial.inputs.row(0)))
    return " ".join(["--device=local-sync", "--module=case.vmfb", f"--function={ENTRY}", *inputs])


def files(d: Diagnosis, trial: Trial[IreeSettings]) -> dict[str, str]:
    checks = expected_bits(expect(trial.module, trial.inputs, IREE))
    allowed = (
        f"{check.name} {check.element} {' '.join(f'{bound:0{2 * check.bytes}x}' for bound in check.ranges)}\n"
        for check in checks
    )
    script = render(
        __package__,
        "run.sh",
        d,
        compile_arguments=_compile_arguments(trial.settings),
        run_arguments=_run_arguments(trial),
        raw_inputs={
            f"arg{k}.bin": "".join(f"\\x{byte:02x}" for byte in x.tobytes())
            for k, x in enumerate(trial.inputs.row(0))
            if not _is_written_out(x)
        },
        outputs={
            f"out{k}": shape.type.component.dtype.itemsize
            for k, shape in enumerate(trial.module.result_shapes)
        },
        seconds=round(10 * compile_seconds(trial.module)),
        runs=d.repeats.tries(CERTAIN),
        complaint=shlex.quote(d.symptom.splitlines()[1]) if d.symptom.startswith(INVALID_IR) else "",
    )
    return {"case.mlir": to_stablehlo(trial.module, ENTRY), "run.sh": script, "allowed.txt": "".join(allowed)}


def report_sections(d: Diagnosis, trial: Trial[IreeSettings]) -> list[str]:
    commands = (
        f"iree-compile {_compile_arguments(trial.settings)} case.mlir -o case.vmfb",
        f"iree-run-module {_run_arguments(trial)}",
    )
    sections = [
        "`case.mlir`:",
        fenced(to_stablehlo(trial.module, ENTRY), "mlir"),
        fenced("\n".join(commands), "sh"),
    ]
    if d.culprit.after:
        sections += [f"The IR after {d.culprit.name}:", fenced(d.culprit.after, "mlir")]
    return sections
