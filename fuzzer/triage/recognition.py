"""Tells by experiment that a failure repeats a finding, which costs far less than reducing it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from compiler.hlo.ir import Instruction
from fuzzer.check.check import check, confirm
from fuzzer.reduce import graph
from fuzzer.reduce.edit import Editor
from fuzzer.targets.blame import Blame
from fuzzer.targets.cause import Cause
from fuzzer.targets.features import features_of, types_of
from fuzzer.targets.result import Result, Verdict
from fuzzer.targets.target import Target
from fuzzer.triage.grouping import has_bug, sign

Known = Sequence[tuple[int, Cause]]  # findings, by id
_SUSPECTS = 4  # how many known causes a failure is tested against


def _needs(cause: Cause) -> frozenset[str]:
    return cause.essentials or cause.types


def _suspects(target: Target, unreduced: Cause, known: Known) -> list[tuple[int, Cause]]:
    """The findings that may explain a failure, the nearest first."""
    found = [
        (number, cause)
        for number, cause in known
        if cause.site == unreduced.site
        and target.grouping.may_reduce_to(unreduced, cause)
        and (not cause.known or has_bug(cause.known, target.version, target))
    ]
    return sorted(found, key=lambda pair: pair[1].distance(unreduced))[:_SUSPECTS]


def _without_each_need(target: Target, failure: Result, cause: Cause) -> Iterator[Result]:
    """Cuts out each op that a known bug needs. If the case still fails, it holds a second bug."""
    e = Editor(failure.trial)

    def has(need: str, i: Instruction) -> bool:
        return bool(i.operands) and i.opcode != "tuple" and need in features_of(i) | types_of(i)

    for need in sorted(_needs(cause)):
        trial = graph.cut(e, [i for i in e.entry.live if has(need, i)])
        yield check(target, trial) if trial else failure


def _tested(target: Target, failure: Result, culprit: Blame, known: Known) -> int | Result | None:
    """The id of a finding that explains the failure; or else a form of it that cannot be that finding's."""
    rests = []
    for number, cause in _suspects(target, sign(failure, culprit), known):
        if cause.is_site_enough:
            return number
        if _needs(cause):
            cuts = _without_each_need(target, failure, cause)
            if (rest := next((each for each in cuts if each.verdict is failure.verdict), None)) is None:
                return number
            rests.append(rest)
    return rests[0] if rests else None


def recognize(target: Target, failure: Result, culprit: Blame, known: Known) -> int | Result:
    """For a confirmed failure: the id of a finding that explains it, or else the form of it to reduce."""
    if isinstance(found := _tested(target, failure, culprit, known), int):
        return found
    # Reduced as it stands, the failure might end at the known bug.
    return other if found and (other := confirm(target, found)).verdict.is_failure else failure


def repeated_finding(target: Target, suspect: Result, known: Known, is_thrifty: bool) -> int | None:
    """For a failure that has been seen only once. Unless `is_thrifty`, only a compiler's crash is tried."""
    is_crash = suspect.verdict is Verdict.CRASH and not suspect.is_miscompile
    if suspect.our_fault or not (is_crash or (is_thrifty and suspect.verdict is Verdict.WRONG)):
        return None
    unblamed = sign(suspect, Blame(target.component, ""))
    if unblamed.is_site_enough and (same := _suspects(target, unblamed, known)):
        return same[0][0]
    if not any((cause.verdict, cause.crash) == (unblamed.verdict, unblamed.crash) for _, cause in known):
        return None
    if not (is_thrifty or unblamed.is_site_enough):
        return None
    again = check(target, replace(suspect.trial, inputs=suspect.trial.inputs.take([0])))
    found = _tested(target, again, target.blame(again), known) if again.verdict is suspect.verdict else None
    return found if isinstance(found, int) else None
