"""What every target offers."""

import signal
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from random import Random

from compiler.hlo.ir import Module
from compiler.hlo.types import Array
from fuzzer.case.inputs import Inputs
from fuzzer.generate.policy import Scope
from fuzzer.oracle.freedoms import Freedoms
from fuzzer.targets.crashes import describe_crash
from fuzzer.targets.sandbox.client import Reply, Sandbox
from fuzzer.targets.settings import Settings, Values


@dataclass(frozen=True)
class Trial:
    module: Module
    settings: Settings
    inputs: Inputs


class Ending(Enum):
    RAN = "ran"
    CRASHED = "crashed"
    TIMED_OUT = "timed out"
    REFUSED = "refused"  # the target does not take the program
    UNRELIABLE = "unreliable"  # the emulator or the machine failed, so nothing was learnt
    OUR_FAULT = "our fault"  # our compiler failed, or gave LLVM something invalid


@dataclass(frozen=True)
class Outcome:
    ending: Ending
    results: Sequence[Array] = ()
    detail: str = ""  # one line: an assertion, a signal, a refusal, or damage to memory
    phase: str = ""
    log: str = ""


def died(reply: Reply) -> Outcome:
    """The outcome of a request that ended its process."""
    if reply.timed_out:
        detail = f"{'stalled' if reply.stalled else 'out of time'} in phase {reply.phase}"
        return Outcome(Ending.TIMED_OUT, (), detail, reply.phase, reply.log)
    status = reply.status or 0
    if status == -signal.SIGKILL:
        return Outcome(Ending.UNRELIABLE, (), "the process was killed from outside", reply.phase, reply.log)
    return Outcome(Ending.CRASHED, (), describe_crash(status, reply.log), reply.phase, reply.log)


class Target(ABC):
    spec: str  # as the command line gives it
    name: str  # as a case gives it: no path
    component: str  # "llvm" or "xla"
    sandbox: Sandbox

    @property
    @abstractmethod
    def version(self) -> str: ...

    @property
    def cpu_seconds(self) -> float:
        return self.sandbox.cpu_seconds

    def close(self) -> None:
        self.sandbox.close()

    def record(self, settings: Settings) -> Values:
        return settings.values(for_xla=self.component == "xla")

    @abstractmethod
    def freedoms(self, settings: Settings) -> Freedoms: ...

    @abstractmethod
    def scope(self, settings: Settings) -> Scope:
        """What to generate for these settings."""

    @abstractmethod
    def resolve(self, pins: Values, recorded: Values | None = None) -> Settings:
        """The one settings that a case's record and the pins give, with defaults for the rest.

        Raises UserError if the target cannot honour the pins.
        """

    @abstractmethod
    def adapt(self, settings: Settings) -> Settings:
        """The nearest that this target takes to another's settings."""

    @abstractmethod
    def matrix(self, pins: Values) -> list[Settings]:
        """What `check` sweeps."""

    @abstractmethod
    def variants(self, rng: Random, pins: Values) -> list[Settings]:
        """What a hunt checks each program of a batch under. They all grant the same freedoms."""

    def restyled(
        self, rng: Random, pins: Values, module: Module, variants: Sequence[Settings]
    ) -> list[Settings]:
        """The variants, with the settings that are drawn anew for each program."""
        return list(variants)

    def require_runnable(self, settings: Settings) -> None:  # noqa: B027
        """Raises UserError, with advice, if this machine lacks something to run such code."""

    def together(self, settings: Settings) -> int:
        """How many programs it pays to run in one go."""
        return 1

    def how_it_ran(self, settings: Settings) -> str:
        """A sentence for reports, if the code did not simply run on this machine."""
        return ""

    def simpler(self, settings: Settings) -> Iterator[Settings]:
        return settings.simpler()

    @abstractmethod
    def run(self, trials: Sequence[Trial], fresh: bool = False, patience: float = 1) -> list[Outcome]:
        """`fresh` runs each trial alone in a new process. `patience` multiplies the time limits."""
