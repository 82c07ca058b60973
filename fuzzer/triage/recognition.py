"""Tells by experiment that a failure repeats a finding or a known bug, which costs far less than reducing."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from compiler.hlo.ir import Instruction
from fuzzer.check.check import check, confirm
from fuzzer.reduce import graph
from fuzzer.reduce.edit import Editor
from fuzzer.targets.blame import Blame
from fuzzer.targets.cause import Cause
from fuzzer.targets.diagnosis import PLANTED
from fuzzer.targets.features import features_of, types_of
from fuzzer.targets.result import Result, Verdict
from fuzzer.targets.target import Target
from fuzzer.triage.catalogue import catalogue, signatures
from fuzzer.triage.failure import Match
from fuzzer.triage.grouping import has_bug, shown_by_code, sign

Known = Sequence[tuple[Match, Cause]]
_SUSPECTS = 4  # how many known causes a failure is tested against


@cache
def _catalogued(component: str) -> Known:
    """Without the hangs, since all that an unreduced hang shows is its pass."""
    return [
        (name, replace(cause, known=catalogue()[name].same_as or name))
        for name, cause in signatures().items()
        if cause.component == component and cause.verdict is not Verdict.TIMEOUT
    ]


def _with_catalogue(target: Target, known: Known) -> Known:
    """A case of a bug that has a finding stands for that finding."""
    filed = {cause.known: match for match, cause in reversed(known)}
    cases = () if target.name.startswith(PLANTED) else _catalogued(target.component)
    return list(dict.fromkeys([*known, *((filed.get(cause.known, name), cause) for name, cause in cases)]))


def _needs(cause: Cause) -> frozenset[str]:
    return cause.essentials or cause.types


def _suspects(target: Target, unreduced: Cause, known: Known) -> Known:
    """The causes that may explain a failure, the nearest first."""
    found = [
        (match, cause)
        for match, cause in known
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


def _tested(target: Target, failure: Result, culprit: Blame, known: Known) -> Match | Result | None:
    """What explains the failure; or else a form of it that the nearest suspect cannot explain."""
    rests, unreduced = [], sign(failure, culprit)
    shown = [
        name for name in shown_by_code(unreduced, culprit.after) if has_bug(name, target.version, target)
    ]
    if matches := [match for match, cause in known if cause.known in shown]:
        return matches[0]
    for match, cause in _suspects(target, unreduced, known):
        if cause.is_site_enough:
            return match
        if _needs(cause):
            cuts = _without_each_need(target, failure, cause)
            if (rest := next((each for each in cuts if each.verdict is failure.verdict), None)) is None:
                return match
            rests.append(rest)
    return rests[0] if rests else None


def recognize(target: Target, failure: Result, culprit: Blame, known: Known) -> int | Result:
    """For a confirmed failure: the id of a finding that explains it, or else the form of it to reduce."""
    if isinstance(found := _tested(target, failure, culprit, known), int):
        return found
    if not isinstance(found, Result):
        return failure
    # Reduced as it stands, the failure might end at the known bug.
    return other if (other := confirm(target, found)).verdict.is_failure else failure


def repeated_cause(target: Target, suspect: Result, known: Known, is_thrifty: bool) -> Match | None:
    """For a failure that has been seen only once.

    Unless `is_thrifty`, only a compiler's crash is tried, and only against the findings.
    """
    known = _with_catalogue(target, known) if is_thrifty else known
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
    return found if isinstance(found, Match) else None
