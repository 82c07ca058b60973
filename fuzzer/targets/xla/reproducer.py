"""Writes a script that shows a bug in XLA and needs only jax."""

from fuzzer.oracle.judge import expect
from fuzzer.targets.diagnosis import Diagnosis, render
from fuzzer.targets.expected_bits import expected_bits
from fuzzer.targets.result import CERTAIN
from fuzzer.targets.trial import Trial
from fuzzer.targets.xla import request
from fuzzer.targets.xla.freedoms import XLA
from fuzzer.targets.xla.runner import DRIVER
from fuzzer.targets.xla.settings import XlaSettings


def _literal(text: str | None) -> str:
    """As Python source, readable where that is safe."""
    return f'"""\n{text}"""' if text and '"""' not in text and "\\" not in text else repr(text)


def files(d: Diagnosis, trial: Trial[XlaSettings]) -> dict[str, str]:
    text, optimized = request.texts(trial.module, trial.settings, can_replace=True)
    flags, required, optional = request.wanted_options(trial.settings)
    source = DRIVER.read_text()
    script = render(
        __package__,
        "repro.py",
        d,
        text=_literal(text),
        optimized=_literal(optimized),
        flags=repr(flags),
        options=repr({**required, **optional}),
        inputs=repr([(name, dims, data.hex()) for name, dims, data in request.buffers(trial.inputs.row(0))]),
        checks=expected_bits(expect(trial.module, trial.inputs, XLA)),
        driver=source[source.index("import importlib") : source.index("\ndef load(")],
        runs=d.repeats.tries(CERTAIN),
    )
    return {"repro.py": script}
