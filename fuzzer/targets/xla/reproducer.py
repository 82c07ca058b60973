"""Writes a script that shows a bug in XLA and needs only jax."""

import re
from pathlib import Path
from typing import Any

from compiler.hlo.releases import newer_features
from fuzzer.oracle.judge import expect
from fuzzer.targets.diagnosis import Diagnosis, render
from fuzzer.targets.expected_bits import expected_bits
from fuzzer.targets.result import CERTAIN, Verdict
from fuzzer.targets.trial import Trial
from fuzzer.targets.xla import request
from fuzzer.targets.xla.freedoms import XLA
from fuzzer.targets.xla.settings import XlaSettings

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
        inputs=repr([(name, dims, data.hex()) for name, dims, data in request.buffers(trial.inputs.row(0))]),
        checks=expected_bits(expect(trial.module, trial.inputs, XLA)),
        driver=source[source.index("import contextlib") :],
        runs=d.repeats.tries(CERTAIN),
        raises=d.verdict is Verdict.CRASH,
    )
    return {"repro.py": script}


def special_flags(settings: XlaSettings) -> list[str]:
    flags, _, optional = request.wanted_options(settings)
    return [*flags, *(request.flag(name, value) for name, value in optional.items())]
