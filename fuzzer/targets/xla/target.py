"""XLA as a target."""

import importlib.util
from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random

from compiler.errors import UnsupportedError
from compiler.hlo.ir import Module
from compiler.hlo.spmd.devices import device_count
from fuzzer.generate.policy import Scope
from fuzzer.oracle.freedoms import Freedoms
from fuzzer.oracle.judge import Expectation
from fuzzer.targets.blame import Blame
from fuzzer.targets.diagnosis import Diagnosis
from fuzzer.targets.other_python import find_python
from fuzzer.targets.replay import Stage
from fuzzer.targets.result import Result
from fuzzer.targets.settings import Values
from fuzzer.targets.target import Target
from fuzzer.targets.trial import Outcome, Trial
from fuzzer.targets.xla import blame, plain_jax, reproducer, workaround
from fuzzer.targets.xla.freedoms import XLA
from fuzzer.targets.xla.grouping import XlaGrouping
from fuzzer.targets.xla.partitioners import partitioners_for
from fuzzer.targets.xla.request import devices_for
from fuzzer.targets.xla.runner import XlaRunner
from fuzzer.targets.xla.second_opinion import with_second_opinion
from fuzzer.targets.xla.settings import SWEEP, XlaSettings, sampled, sweep_of_partitioners
from fuzzer.targets.xla.sharded_profile import SHARDED_PROFILE


class XlaTarget(Target[XlaSettings]):
    component, project, origin = "xla", "XLA:CPU (jaxlib)", "jaxlib"
    settings_type, grouping = XlaSettings, XlaGrouping()
    exported_names = ("repro.py",)
    usage = ("xla", "xla:PYTHON")

    def __init__(self, argument: str = "") -> None:
        super().__init__()
        self.python = find_python(argument, "jax")
        self.spec, self.runner = f"xla:{self.python}" if argument else "xla", XlaRunner(self.python)
        self.sandboxes = self.runner.sandbox, self.runner.logging_sandbox
        _ = self.version  # fails here, with advice, if jax is missing

    @classmethod
    def installed(cls) -> list[str]:
        return ["xla"] if importlib.util.find_spec("jaxlib") else []

    @property
    def version(self) -> str:
        return self.runner.version

    def run(self, trials: Sequence[Trial], fresh: bool = False, patience: float = 1) -> list[Outcome]:
        return [self.runner.run(trial, fresh, patience) for trial in trials]

    def freedoms(self, settings: XlaSettings) -> Freedoms:
        return XLA

    def scope(self, settings: XlaSettings) -> Scope:
        if settings.devices > 1:
            return replace(self.runner.scope, profile=SHARDED_PROFILE, devices=settings.devices)
        return self.runner.scope

    def ignored(self, trial: Trial[XlaSettings]) -> list[str]:
        return [*self.runner.prepare(trial).ignored, *["back end"] * trial.settings.screen]

    def attribute(self, failure: Result[XlaSettings], expectation: Expectation) -> Result[XlaSettings]:
        settings = failure.trial.settings.updated({"screen": False})
        failure = replace(failure, trial=replace(failure.trial, settings=settings))
        return with_second_opinion(self.runner, failure, failure.mismatch) if failure.mismatch else failure

    def matrix(self, pins: Values) -> list[XlaSettings]:
        return list(dict.fromkeys(self.resolve(pins, values) for values in SWEEP))

    def matrix_for(self, module: Module, pins: Values) -> list[XlaSettings]:
        if devices_for(module, self.resolve(pins)) == 1:
            return self.matrix(pins)
        sweep = sweep_of_partitioners(partitioners_for(module))
        return list(dict.fromkeys(self.resolve(pins, values) for values in sweep))

    def sample(self, rng: Random, pins: Values) -> list[XlaSettings]:
        return [self.resolve(pins, sampled(rng, pins))]

    def tailor(
        self, rng: Random, pins: Values, module: Module, sampled: Sequence[XlaSettings]
    ) -> list[XlaSettings]:
        """From here on the program itself says how many devices it has, so a reduction can lower that."""
        usable = partitioners_for(module) if device_count(module) > 1 else ()
        if usable and pins.get("partitioner", "") not in ("", *usable):
            return []
        fitted = (
            {"devices": 0, "partitioner": s.partitioner if s.partitioner in usable else ""} for s in sampled
        )
        return [
            settings.updated({**values, **pins}) for settings, values in zip(sampled, fitted, strict=True)
        ]

    def stages(self, trial: Trial[XlaSettings]) -> list[Stage]:
        if found := blame.stages(self.runner, trial):
            return found
        raise UnsupportedError("XLA stopped before its first pass; `fuzz check` says why")

    def blame(self, failure: Result[XlaSettings]) -> Blame:
        return blame.blame(self.runner, failure)

    def workarounds(self, settings: XlaSettings, culprit: Blame) -> Iterator[XlaSettings]:
        return workaround.candidates(settings, culprit)

    def spelling(self, old: XlaSettings, new: XlaSettings) -> str:
        return workaround.spelling(self.runner, old, new)

    def pins_for(self, options: Values) -> tuple[Values, list[str]]:
        return workaround.pins_from(options)

    def source_program(self, failure: Result[XlaSettings]) -> str:
        return plain_jax.failing_script(self.runner, failure)

    @classmethod
    def report_sections(cls, d: Diagnosis) -> list[str]:
        return reproducer.report_sections(d)

    def reproducer_command(self) -> list[str]:
        return [self.python, "repro.py"]

    @classmethod
    def special_flags(cls, settings: XlaSettings) -> list[str]:
        return reproducer.special_flags(settings)

    @classmethod
    def reproducer(cls, d: Diagnosis, trial: Trial[XlaSettings]) -> dict[str, str]:
        return reproducer.files(d, trial)
