"""What a target is asked to run, and what comes of it."""

import signal
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, Generic

from typing_extensions import TypeVar

from compiler.hlo.ir import Module
from compiler.hlo.types import Array
from fuzzer.case.inputs import Inputs
from fuzzer.targets.crashes import describe_crash
from fuzzer.targets.sandbox.client import Reply
from fuzzer.targets.settings import Settings

S = TypeVar("S", bound=Settings, default=Any)


@dataclass(frozen=True)
class Trial(Generic[S]):
    module: Module
    settings: S
    inputs: Inputs


class Ending(Enum):
    RAN = "ran"
    CRASHED = "crashed"
    TIMED_OUT = "timed out"
    REFUSED = "refused"  # the target does not take the program
    UNRELIABLE = "unreliable"  # the emulator or the machine failed, so nothing was learnt
    ABANDONED = "abandoned"  # the hunt ran out of time first
    OUR_FAULT = "our fault"  # our compiler failed, or gave LLVM something invalid


@dataclass(frozen=True)
class Outcome:
    ending: Ending
    results: Sequence[Array] = ()
    detail: str = ""  # one line: an assertion, a signal, a refusal, or damage to memory
    phase: str = ""
    log: str = ""
    other_replicas: Sequence[Sequence[Array]] = ()  # the results on other devices, where those differ
    remarks: tuple[str, ...] = ()  # sentences on how the program was run
    # What the target watched for, such as "licm changed the IR", and whether it happened. Hunts count these.
    watched: tuple[tuple[str, bool], ...] = ()


def died(reply: Reply) -> Outcome:
    """The outcome of a request that ended its process."""
    if reply.timed_out:
        detail = f"{'stalled' if reply.stalled else 'out of time'} in phase {reply.phase}"
        return Outcome(Ending.TIMED_OUT, (), detail, reply.phase, reply.log)
    status = reply.status or 0
    if status == -signal.SIGKILL:
        return Outcome(Ending.UNRELIABLE, (), "the process was killed from outside", reply.phase, reply.log)
    return Outcome(Ending.CRASHED, (), describe_crash(status, reply.log), reply.phase, reply.log)
