"""XLA as a target."""

import importlib.util
import os
import shutil
import sys
from collections.abc import Sequence
from random import Random

from compiler.errors import UnsupportedError, UserError
from fuzzer.generate.policy import Scope
from fuzzer.oracle.freedoms import Freedoms
from fuzzer.targets.blame import Blame
from fuzzer.targets.diagnosis import Diagnosis
from fuzzer.targets.replay import Stage
from fuzzer.targets.result import Result
from fuzzer.targets.settings import Values
from fuzzer.targets.target import Target
from fuzzer.targets.trial import Outcome, Trial
from fuzzer.targets.xla import blame, reproducer
from fuzzer.targets.xla.freedoms import XLA
from fuzzer.targets.xla.grouping import XlaGrouping
from fuzzer.targets.xla.runner import XlaRunner
from fuzzer.targets.xla.settings import SWEEP, XlaSettings, sampled


class XlaTarget(Target[XlaSettings]):
    component, project, origin = "xla", "XLA:CPU (jaxlib)", "jaxlib"
    settings_type, grouping = XlaSettings, XlaGrouping()
    exported_names = ("repro.py",)
    usage = ("xla", "xla:PYTHON")

    def __init__(self, argument: str = "") -> None:
        super().__init__()
        python = shutil.which(os.path.expanduser(argument)) if argument else sys.executable
        if not python:
            raise UserError(f"{argument} is not a program; give the python of an environment that has jax")
        self.python = os.path.abspath(python)  # not resolved: a virtual environment's is a link out of it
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
        return self.runner.scope

    def matrix(self, pins: Values) -> list[XlaSettings]:
        return list(dict.fromkeys(self.resolve(pins, values) for values in SWEEP))

    def sample(self, rng: Random, pins: Values) -> list[XlaSettings]:
        return [self.resolve(pins, sampled(rng))]

    def stages(self, trial: Trial[XlaSettings]) -> list[Stage]:
        if found := blame.stages(self.runner, trial):
            return found
        raise UnsupportedError("XLA stopped before its first pass; `fuzz check` says why")

    def blame(self, failure: Result[XlaSettings]) -> Blame:
        return blame.blame(self.runner, failure)

    @classmethod
    def reproducer(cls, d: Diagnosis, trial: Trial[XlaSettings]) -> dict[str, str]:
        return reproducer.files(d, trial)
