"""Writes a script that shows a bug in XLA and needs only jax."""

import re
from pathlib import Path
from typing import Any

from compiler.hlo.releases import newer_features
from fuzzer.oracle.judge import expect
from fuzzer.targets.diagnosis import Diagnosis, fenced, render
from fuzzer.targets.expected_bits import expected_bits
from fuzzer.targets.other_python import buffers
from fuzzer.targets.result import CERTAIN, Verdict
from fuzzer.targets.trial import Trial
from fuzzer.targets.xla import errors, request
from fuzzer.targets.xla.freedoms import XLA
from fuzzer.targets.xla.partitioners import GSPMD
from fuzzer.targets.xla.settings import XlaSettings

_CPU_SECONDS = 60  # for each phase; then the script calls it a hang
_LONGEST_SHOWN = 60  # lines of HLO
_UNSAFE = re.compile(r'"""|[\x00-\x09\x0b-\x1f]')


def _literal(value: object) -> str:
    """As Python source, with text on lines of its own where that is safe."""
    is_safe = (
        isinstance(value, str) and value.endswith("\n") and value.isascii() and not _UNSAFE.search(value)
    )
    return f'r"""\n{value}"""' if is_safe else repr(value)


def _program(fields: dict[str, Any]) -> str:
    lines = (f"        {name!r}: {_literal(value)},\n" for name, value in fields.items())
    return "{\n" + "".join(lines) + "    }"


def _endings(verdict: Verdict) -> list[str]:
    """Those of the script's run that show the bug. Wrong code may also crash."""
    kind = "hang" if verdict is Verdict.TIMEOUT else "crash"
    phases = ("run",) if verdict is Verdict.WRONG else ("import", "compile", "run")
    return ["wrong", *(f"{kind} in {phase}" for phase in phases)]


def files(d: Diagnosis, trial: Trial[XlaSettings]) -> dict[str, str]:
    """No jaxlib need be at hand. So the script has the program as written, and then for older releases."""
    flags, required, optional = request.wanted_options(trial.settings)
    releases = request.Release(), request.Release(lacking=newer_features(trial.module))
    requests = list(dict.fromkeys(request.request_for(trial.module, trial.settings, r) for r in releases))
    source = Path(__file__).with_name("driver.py").read_text()
    script = render(
        __package__,
        "repro.py",
        d,
        programs=[_program(each.program()) for each in requests],
        options=repr({**required, **optional}),
        flags=repr((*flags, *requests[0].flags)),
        platform=repr(trial.settings.platform),
        inputs=repr([(name, dims, data.hex()) for name, dims, data in buffers(trial.inputs.row(0))]),
        checks=expected_bits(expect(trial.module, trial.inputs, XLA)),
        driver=source[source.index("import contextlib") :],
        runs=d.repeats.tries(CERTAIN),
        seconds=_CPU_SECONDS,
        endings=repr(_endings(d.verdict)),
        refusal=repr(errors.REFUSAL),
    )
    return {"repro.py": script}


def special_flags(settings: XlaSettings) -> list[str]:
    flags, _, optional = request.wanted_options(settings)
    older = ["--jax_use_shardy_partitioner=false"] if settings.partitioner == GSPMD else []
    return [*older, *flags, *(request.flag(name, value) for name, value in optional.items())]


def _without_noise(text: str) -> str:
    """A dump, less its metadata and the tables that those refer to."""
    text = re.sub(r', metadata=\{(?:[^{}"]|"(?:[^"\\]|\\.)*")*\}', "", text)
    return re.sub(r"(?m)^(?:FileNames|FunctionNames|FileLocations|StackFrames)\n(?:\d+ .*\n)*\n*", "", text)


def report_sections(d: Diagnosis) -> list[str]:
    culprit, sections = d.culprit, []
    if d.source_program:
        ran = f"This was run on jaxlib {d.version}, and fails in the same way."
        sections += ["## In plain JAX", ran, fenced(d.source_program, "python")]
    is_change = bool(culprit.after)
    dumps = [
        (
            "before.hlo",
            f"Before {culprit.name}" if is_change else "The last HLO that XLA dumped",
            culprit.before,
        ),
        ("after.hlo", f"After {culprit.name}", culprit.after),
    ]
    for name, title, text in dumps:
        if shown := _without_noise(text):
            is_short = shown.count("\n") <= _LONGEST_SHOWN
            sections += [f"## {title}", fenced(shown) if is_short else f"It is long; see `{name}`."]
    how = "It needs only jax, and exits with 1 while the bug exists, and with 0 once it is gone."
    return [*sections, "## To reproduce", fenced("python repro.py", "sh"), how]
