"""What every target offers. docs/adding-a-target.md walks through it."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from random import Random
from typing import ClassVar, Generic, NamedTuple

from compiler.errors import UnsupportedError
from compiler.hlo.ir import Module
from fuzzer.case.case import Case
from fuzzer.generate.policy import Scope
from fuzzer.oracle.freedoms import Freedoms
from fuzzer.oracle.judge import Expectation
from fuzzer.targets.blame import Blame
from fuzzer.targets.cause import Grouping
from fuzzer.targets.diagnosis import Diagnosis
from fuzzer.targets.replay import Stage
from fuzzer.targets.result import Result
from fuzzer.targets.sandbox.client import Sandbox
from fuzzer.targets.settings import Values, with_tuples
from fuzzer.targets.trial import Outcome, S, Trial


class Listing(NamedTuple):
    """A row of `fuzz targets`."""

    name: str
    version: str  # empty if it is not usable
    note: str


class Target(ABC, Generic[S]):
    """A compiler under test. The class methods work where the compiler is not installed."""

    component: ClassVar[str]  # starts its specs, and stands for it in blame and findings
    project: ClassVar[str]  # as a report's title names it
    settings_type: type[S]
    grouping: ClassVar[Grouping] = Grouping()
    ir_suffix: ClassVar[str] = "hlo"  # of the files that hold `Blame.before` and `Blame.after`
    exported_names: ClassVar[Sequence[str]] = ()  # of all the files that its reproducers may have
    usage: ClassVar[tuple[str, ...]] = ()  # the forms of its specs, for messages
    case_argument: ClassVar[str] = ""  # a pattern for what a case may have after the colon; never a path

    spec: str  # as the command line gives it, perhaps with a path
    name: str  # as a case gives it
    origin = ""  # where the compiler comes from, for `fuzz targets`
    python = sys.executable  # the interpreter whose jaxlib converts StableHLO for it
    sandboxes: Sequence[Sandbox] = ()

    def __init__(self, argument: str = "") -> None:
        """`argument` follows the spec's colon. Raises UserError, with advice, if the compiler is missing."""
        self.spec = self.name = self.component

    @classmethod
    def installed(cls) -> list[str]:
        """The specs that work on this machine without a path."""
        return [cls.component]

    @classmethod
    def listings(cls) -> Iterator[Listing]:
        """More rows for `fuzz targets`, such as what could be installed."""
        return iter(())

    @property
    @abstractmethod
    def version(self) -> str: ...

    @property
    def build(self) -> str:
        """Changes whenever the compiler does, which its version may not."""
        return self.version

    @property
    def cpu_seconds(self) -> float:
        return sum(sandbox.cpu_seconds for sandbox in self.sandboxes)

    def close(self) -> None:
        for sandbox in self.sandboxes:
            sandbox.close()

    @abstractmethod
    def run(self, trials: Sequence[Trial[S]], fresh: bool = False, patience: float = 1) -> list[Outcome]:
        """`fresh` runs each trial alone in a new process. `patience` multiplies the time limits."""

    @abstractmethod
    def freedoms(self, settings: S) -> Freedoms:
        """What the compiler may do differently from the reference."""

    @abstractmethod
    def scope(self, settings: S) -> Scope:
        """What to generate for these settings."""

    def resolve(self, pins: Values, recorded: Values | None = None) -> S:
        """The defaults, under a case's record, under the pins. Raises UserError if it cannot honour them."""
        return self.settings_type.of({**(recorded or {}), **pins})

    def adapt(self, recorded: Values) -> S:
        """The nearest that this target takes to another's settings."""
        known = self.settings_type.defaults()
        return self.settings_type.of({name: value for name, value in recorded.items() if name in known})

    def matrix(self, pins: Values) -> list[S]:
        """What `check` sweeps."""
        return [self.resolve(pins)]

    def matrix_for(self, module: Module, pins: Values) -> list[S]:
        """The same, with whatever settings only some programs call for."""
        return self.matrix(pins)

    def sample(self, rng: Random, pins: Values) -> list[S]:
        """What a hunt checks each program of a batch under. They all grant the same freedoms."""
        return [rng.choice(self.matrix(pins))]

    def tailor(self, rng: Random, pins: Values, module: Module, sampled: Sequence[S]) -> list[S]:
        """The batch's settings, with the choices that are drawn anew for each program."""
        return list(sampled)

    def batch_size(self, settings: S) -> int:
        """How many programs it pays to run in one call."""
        return 1

    def require_runnable(self, settings: S) -> None:
        """Raises UserError, with advice, if this machine lacks something to run such code."""

    def how_it_ran(self, settings: S) -> str:
        """A sentence for reports, if the code did not simply run on this machine."""
        return ""

    def ignored(self, trial: Trial[S]) -> list[str]:
        """What the program asks for, such as shardings, that this compiler would use and `run` drops."""
        return []

    def unmet(self, recorded: Values) -> Values:
        """Those of another release's settings that this target cannot honour."""
        nearest = vars(self.adapt(recorded))
        return {name: value for name, value in with_tuples(recorded).items() if nearest.get(name) != value}

    def attribute(self, failure: Result[S], expectation: Expectation) -> Result[S]:
        """A failure that has repeated, changed if something other than the compiler may be at fault."""
        return failure

    def stages(self, trial: Trial[S]) -> list[Stage]:
        """The program after each pass that hlofuzz can interpret, for `replay`."""
        raise UnsupportedError(f"{self.name} does not show its passes")

    def blame(self, failure: Result[S]) -> Blame:
        return Blame(self.component, "unknown", ("This target cannot name its passes.",))

    def clears(self, trial: Trial[S], expectation: Expectation, culprit: Blame) -> bool:
        """Whether a test far cheaper than `run` shows that the culprit does no harm here. For the reducer."""
        return False

    def workarounds(self, settings: S, culprit: Blame) -> Iterator[S]:
        """Settings that a user could choose, and that may avoid the culprit. The likeliest come first."""
        return iter(())

    def spelling(self, old: S, new: S) -> str:
        """How a user of the compiler asks for this change of settings; empty if there is no way."""
        return ""

    def source_program(self, failure: Result[S]) -> str:
        """A few lines in the language of the compiler's users that were seen to fail alike; or nothing."""
        return ""

    def pins_for(self, options: Values) -> tuple[Values, list[str]]:
        """What a JAX user's compiler options amount to here, and the options that would be left out."""
        return {}, []

    @classmethod
    def report_sections(cls, d: Diagnosis) -> list[str]:
        """Blocks of Markdown for the compiler's maintainers."""
        return []

    @classmethod
    def reproducer(cls, d: Diagnosis, trial: Trial[S]) -> dict[str, str]:
        """Files, by name, that show the bug without hlofuzz. They may include a smaller `before`."""
        return {}

    def reproducer_command(self) -> list[str]:
        """Runs those files on this very build, in their folder. Empty if it lacks the tools that they use."""
        return []

    @classmethod
    def special_flags(cls, settings: S) -> list[str]:
        """What the compiler must be told beyond an optimization level and a CPU, as its users spell it."""
        return []

    def case_of(self, trial: Trial[S], seed: int | None = None) -> Case:
        inputs, settings = trial.inputs.take([0]), trial.settings.record()
        return Case(trial.module, inputs, self.name, self.version, settings, seed)
