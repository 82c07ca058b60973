"""IREE as a target."""

import importlib.util
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from random import Random

from compiler.errors import UserError
from compiler.hlo.ir import Module
from compiler.hlo.spmd.devices import device_count
from compiler.hlo.types import PRED, TYPES
from fuzzer.case.case import from_file
from fuzzer.case.stablehlo import original_of
from fuzzer.generate.inputs import choose_inputs
from fuzzer.generate.policy import Scope
from fuzzer.oracle.freedoms import Freedoms
from fuzzer.oracle.judge import Expectation
from fuzzer.targets.blame import Blame
from fuzzer.targets.diagnosis import Diagnosis
from fuzzer.targets.iree import blame, reproducer
from fuzzer.targets.iree.freedoms import IREE
from fuzzer.targets.iree.grouping import IreeGrouping
from fuzzer.targets.iree.limits import LIMITS
from fuzzer.targets.iree.profile import PROFILE
from fuzzer.targets.iree.replay import IMPORT, Replay
from fuzzer.targets.iree.runner import IreeRunner, compile_seconds
from fuzzer.targets.iree.settings import GENERIC_CPU, LLVM_CPU, SWEEP, IreeSettings, runs_here, sampled, usual
from fuzzer.targets.iree.stablehlo import to_stablehlo
from fuzzer.targets.other_python import find_python
from fuzzer.targets.replay import Stage
from fuzzer.targets.result import Result, Verdict, judge
from fuzzer.targets.settings import Values
from fuzzer.targets.target import Target
from fuzzer.targets.trial import Outcome, Trial

_BATCH = 16  # a larger module saves little more, and seldom compiles
# IREE has no such ops, so there is no point in hunting what they are spelt out as.
_SPELT_OUT_OPS = frozenset("bitcast copy fusion scan fma exp2 log2 mulhi".split())
_SUB_BYTE_TYPES = frozenset(name for name, type_ in TYPES.items() if type_.bits < 8 and type_ is not PRED)


class IreeTarget(Target[IreeSettings]):
    component, project, origin = blame.COMPONENT, "IREE", "iree-base-compiler"
    settings_type, grouping, ir_suffix = IreeSettings, IreeGrouping(), "mlir"
    exported_names = reproducer.NAMES
    usage = ("iree", "iree:PYTHON")

    def __init__(self, argument: str = "") -> None:
        super().__init__()
        self._python = find_python(argument, "iree-base-compiler and iree-base-runtime")
        self.spec, self.runner = f"iree:{self._python}" if argument else "iree", IreeRunner(self._python)
        self.sandboxes = self.runner.compiler, self.runner.runtime
        self._scope = lru_cache(maxsize=None)(self._probe_scope)
        _ = self.version  # fails here, with advice, if IREE is missing

    @classmethod
    def installed(cls) -> list[str]:
        packages = "iree", "iree.compiler", "iree.runtime"
        return ["iree"] if all(map(importlib.util.find_spec, packages)) else []

    @property
    def version(self) -> str:
        return self.runner.description[0]

    @property
    def build(self) -> str:
        return " ".join(self.runner.description)

    def run(self, trials: Sequence[Trial], fresh: bool = False, patience: float = 1) -> list[Outcome]:
        outcomes = self.runner.run(trials, fresh, patience)
        remark = "It ran on one device, which did the work of all that it names."
        return [
            replace(outcome, remarks=(remark,)) if device_count(trial.module) > 1 else outcome
            for trial, outcome in zip(trials, outcomes, strict=True)
        ]

    def freedoms(self, settings: IreeSettings) -> Freedoms:
        return IREE

    def _probe_scope(self, backend: str) -> Scope:
        flags = IreeSettings(backend=backend).flags()

        def compiles(module: Module) -> bool:
            return bool(self.runner.compile(to_stablehlo(module), flags, compile_seconds(module)).value)

        refused = [limit for limit in LIMITS if not compiles(limit.module())]
        return Scope(
            PROFILE,
            IREE,
            _SUB_BYTE_TYPES,
            _SPELT_OUT_OPS,
            refuses=lambda i: any(limit.applies(i) for limit in refused),
        )

    def scope(self, settings: IreeSettings) -> Scope:
        return self._scope(settings.backend)

    def resolve(self, pins: Values, recorded: Values | None = None) -> IreeSettings:
        return super().resolve(pins, {**usual(), **(recorded or {})})

    def require_runnable(self, settings: IreeSettings) -> None:
        if settings.backend == LLVM_CPU and not runs_here(settings.cpu):
            raise UserError(
                f"this machine is not known to run code for {settings.cpu}; try `--cpu {GENERIC_CPU}`"
            )

    def matrix(self, pins: Values) -> list[IreeSettings]:
        return list(dict.fromkeys(self.resolve(pins, values) for values in SWEEP))

    def sample(self, rng: Random, pins: Values) -> list[IreeSettings]:
        return [self.resolve(pins, sampled(rng, pins, self.runner.takes))]

    def batch_size(self, settings: IreeSettings) -> int:
        return _BATCH

    def attribute(self, failure: Result[IreeSettings], expectation: Expectation) -> Result[IreeSettings]:
        """IREE ran the user's StableHLO, but the oracle read jaxlib's conversion of it, which may be wrong.

        The fault is IREE's if it also gets the converted program wrong, or is right under other settings.
        """
        trial, module = failure.trial, failure.trial.module
        if failure.verdict is not Verdict.WRONG or not original_of(module):
            return failure

        def verdict(other: Trial[IreeSettings]) -> Verdict:
            return judge(other, expectation, self.run([other])[0]).verdict

        if verdict(replace(trial, module=Module(module.name, module.entry, module.annotations))).is_failure:
            return failure
        if any(verdict(replace(trial, settings=settings)).is_pass for settings in self.matrix({})):
            return failure
        return failure.inconclusive(
            f"{failure.describe()}\nIREE is right on the HLO that jaxlib converts this StableHLO to, so the "
            "fault may be in that conversion."
        )

    def stages(self, trial: Trial[IreeSettings]) -> list[Stage]:
        return Replay(self.runner, trial).stages()

    def blame(self, failure: Result[IreeSettings]) -> Blame:
        return blame.blame(self.runner, failure)

    def clears(self, trial: Trial[IreeSettings], expectation: Expectation, culprit: Blame) -> bool:
        return blame.clears(self.runner, trial, expectation, culprit)

    def workarounds(self, settings: IreeSettings, culprit: Blame) -> Iterator[IreeSettings]:
        if culprit.name != IMPORT:  # no option changes the import
            yield from settings.simpler()
            yield from map(settings.with_switch, ("no-const-eval", "peeling", "no-masking-or-peeling"))

    def spelling(self, old: IreeSettings, new: IreeSettings) -> str:
        return f"iree-compile {shlex.join(new.flags())}" if new.flags() != old.flags() else ""

    @classmethod
    def special_flags(cls, settings: IreeSettings) -> list[str]:
        backend = [] if settings.backend == LLVM_CPU else [settings.backend_flag()]
        return [*backend, *settings.switch_flags()]

    @classmethod
    def report_sections(cls, d: Diagnosis) -> list[str]:
        case = from_file(d.case)
        inputs = case.inputs or choose_inputs(case.module, case.seed or 0, most=1)
        return reproducer.report_sections(d, Trial(case.module, IreeSettings.of(d.settings), inputs))

    @classmethod
    def reproducer(cls, d: Diagnosis, trial: Trial[IreeSettings]) -> dict[str, str]:
        return reproducer.files(d, trial)

    def reproducer_command(self) -> list[str]:
        folder = Path(self._python).parent
        return ["./run.sh", str(folder)] if (folder / "iree-compile").exists() else []
