"""A check that was asked for from Python, and its report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from compiler.errors import InvalidHloError, UnsupportedError, UserError
from compiler.hlo.shape import Shape
from compiler.hlo.types import Array
from fuzzer.case import forms
from fuzzer.case.case import Case, case_of, from_file, load_case, serialize
from fuzzer.case.inputs import Inputs
from fuzzer.check.model.examine import Report
from fuzzer.check.sweep import check_case, check_file
from fuzzer.targets.diagnosis import fenced
from fuzzer.targets.registry import open_target
from fuzzer.targets.result import Verdict
from fuzzer.targets.settings import describe
from fuzzer.targets.stablehlo.converter import converter_for
from fuzzer.targets.target import Target
from fuzzer.triage import report
from fuzzer.triage.advice import NO_WORKAROUND
from fuzzer.triage.diagnose import Effort
from fuzzer.triage.review import Review, review

_REDUCTION_SECONDS = 30


@dataclass(frozen=True)
class Request:
    """It holds the StableHLO of a function, or else the path of a file."""

    name: str
    target: str
    arguments: Sequence[Array] | None
    stablehlo: str = ""
    path: str = ""
    options: Mapping[str, Any] = field(default_factory=dict)  # the function's `compiler_options`
    flags: Mapping[str, str] = field(default_factory=dict)  # the caller's XLA_FLAGS
    platform: str = "cpu"  # on which the caller's JAX would run it


def _inputs(arguments: Sequence[Array], shapes: Sequence[Shape]) -> Inputs:
    if [x.shape for x in arguments] != [shape.dims for shape in shapes]:
        given = ", ".join(f"{x.dtype}{list(x.shape)}" for x in arguments)
        raise UserError(f"the program takes ({', '.join(map(str, shapes))}), but was given ({given})")
    # JAX narrows 64-bit arguments in the same way.
    pairs = zip(arguments, shapes, strict=True)
    return Inputs.single([x.astype(shape.type.dtype, copy=False) for x, shape in pairs])


def _case(request: Request) -> Case:
    converter = converter_for(request.target)
    if request.path:
        case = load_case(Path(request.path), None, None, converter)
    else:
        case = case_of(forms.read_program(request.stablehlo.encode(), request.name, None, converter))
    if request.arguments is None:
        return case
    return replace(case, inputs=_inputs(request.arguments, case.module.argument_shapes))


def _unchecked(request: Request, backend: str, verdict: Verdict, reason: str) -> dict[str, Any]:
    return {
        "verdict": verdict.value,
        "summary": f"{verdict}: {request.name} was not checked: {reason}",
        "report": f"# {verdict}\n\n`{request.name}` was not checked on {backend}.\n\n{fenced(reason)}\n",
        "backend": backend,
    }


def _reviewed(request: Request, target: Target, show: Report) -> tuple[Review, list[str]]:
    """A function is compiled as the caller would compile it. A file gets what `fuzz check` does.

    Also gives those of the caller's options that were left out.
    """
    case = _case(request)
    pins, left_out = target.pins_for({**request.flags, **request.options})
    if request.path:
        summary = check_file(target, case, {}, sweep=False, report=show)
    else:
        summary = check_case(target, case, [target.resolve(pins)], report=show)
    effort = Effort(_REDUCTION_SECONDS, report=lambda progress: show(str(progress)))
    done = review(target, summary, case.seed, show, effort)
    if done.worst.verdict.is_pass and request.options.keys() & left_out:
        detail = "It agrees without some of its `compiler_options`, which cannot be set here."
        done = replace(done, worst=done.worst.inconclusive(detail))
    return done, left_out


def answer(request: Request, show: Report) -> dict[str, Any]:
    """The fields of `hlofuzz.Result`."""
    target = open_target(request.target)
    backend = f"{target.project} {target.version}"
    try:
        done, left_out = _reviewed(request, target, show)
    except (UnsupportedError, MemoryError) as error:
        return _unchecked(request, backend, Verdict.UNSUPPORTED, str(error) or "out of memory")
    except InvalidHloError as error:
        return _unchecked(request, backend, Verdict.INVALID, str(error))
    worst, d = done.worst, done.diagnosis
    summary = f"{worst.verdict}: {request.name} on {backend}"
    notes = []
    if left_out:
        summary += f", without {', '.join(left_out)}"
        notes.append(f"These options of yours were left out: {', '.join(left_out)}.")
    if request.platform != "cpu":
        notes.append(f"Your JAX runs on {request.platform} by default, and that back end was not tested.")
    settings = describe((worst.whole or worst.trial).settings.record())
    parts = [f"# {worst.verdict}", f"`{request.name}` was tested on {backend}, with `{settings}`.", *notes]
    fields: dict[str, Any] = {"verdict": worst.verdict.value, "backend": backend}
    if worst.verdict.is_pass and done.resolution is not None:
        fields["resolution"] = done.resolution
        summary += f", resolution {done.resolution:.1g}"
        parts.append(report.resolution_text(done.resolution))
    if d:
        summary += f", from {d.culprit.name}" + (f", at {d.source[0]}" if d.source else "")
        fields |= {"culprit": d.culprit.name, "source": d.source, "workaround": d.workaround}
        fields["case"] = serialize(from_file(d.case), inline=True).text
        # The finding's own title gives way to the verdict's.
        title, _, finding = report.report(d, is_users=True).partition("\n")
        effect = worst.effect.partition("\n")[0]
        parts += [
            f"**{title.lstrip('# ')}.** {effect}",
            "" if d.workaround else NO_WORKAROUND,
            finding.strip(),
        ]
    else:
        parts.append(fenced(worst.describe()) if worst.mismatch else worst.describe())
        if worst.verdict is Verdict.SUSPECT:
            fields["case"] = serialize(target.case_of(worst.trial), inline=True).text
    return {**fields, "summary": summary, "report": "\n\n".join(filter(None, parts)).strip() + "\n"}
