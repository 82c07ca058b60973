"""A failure as a hunt leaves it for triage: plain data, which can be stored and sent between machines."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from fuzzer.case.case import CaseFile, serialize
from fuzzer.check.stats import Stats
from fuzzer.targets.registry import open_target
from fuzzer.targets.result import Repeats, Result, Verdict
from fuzzer.targets.settings import Values

StopSignal = Callable[[], bool]
Match = int | str  # the id of a finding, or the name of a case in the catalogue


def never() -> bool:
    return False


@dataclass(frozen=True)
class TargetConfig:
    """A target to hunt in, and how."""

    target: str
    pins: Values = field(default_factory=dict)
    baseline: str | None = None
    all_ops: bool = False  # weigh every op and type about equally, in place of the target's own profile

    @staticmethod
    def checked(
        spec: str, pins: Values, baseline: str | None = None, all_ops: bool = False
    ) -> "TargetConfig":
        """Raises UserError now for whatever would stop a worker later."""
        target = open_target(spec)
        target.require_runnable(target.resolve(pins))
        return TargetConfig(target.spec, pins, baseline and open_target(baseline).spec, all_ops)


@dataclass(frozen=True)
class Failure:
    """Not yet reduced. A timeout is not yet confirmed either."""

    config: TargetConfig
    verdict: Verdict
    case: CaseFile
    symptom: str
    repeats: Repeats
    our_fault: bool = False
    is_screened: bool = True  # false unless the hunt has confirmed it and tried the baseline
    repeat_of: Match | None = None  # what the hunt has recognized it as

    @staticmethod
    def of(config: TargetConfig, result: Result, seed: int | None) -> "Failure":
        file = serialize(open_target(config.target).case_of(result.trial, seed))
        return Failure(config, result.verdict, file, result.describe(), result.repeats, result.our_fault)


@dataclass(frozen=True)
class BatchDone:
    stats: Stats
    failures: Sequence[Failure]
