"""Signs a failure, names it from the catalogue, and finds the findings that may share its cause."""

import re
from collections.abc import Iterable
from dataclasses import replace

from compiler.errors import UserError
from fuzzer.case.case import from_file
from fuzzer.check.check import check, one_input, stored_trial
from fuzzer.targets import features
from fuzzer.targets.blame import Blame
from fuzzer.targets.cause import Cause, Grouping
from fuzzer.targets.diagnosis import PLANTED, Diagnosis
from fuzzer.targets.registry import KINDS, kind_of
from fuzzer.targets.result import Result, Verdict
from fuzzer.targets.target import Target
from fuzzer.targets.trial import Trial
from fuzzer.triage.catalogue import KnownBug, cases_of, catalogue, signatures

_has_bug: dict[tuple[str, str, str], bool] = {}  # by the case's name, and the target's spec and version


def sign(failure: Result, culprit: Blame) -> Cause:
    kind = KINDS.get(culprit.component)
    return (kind.grouping if kind else Grouping()).sign(failure, culprit)


def _fails(case: KnownBug, version: str, target: Target | None) -> bool:
    if version in case.fails_on or version in case.passes_on or target is None:
        return version in case.fails_on
    if (key := (case.name, target.spec, version)) not in _has_bug:
        try:
            _has_bug[key] = check(target, stored_trial(target, case.case())).verdict.is_failure
        except UserError:  # this build or this machine cannot run the case
            _has_bug[key] = False
    return _has_bug[key]


def has_bug(name: str, version: str, target: Target | None) -> bool:
    """Whether a case of a known bug fails on a release. Where the catalogue does not say, it is run."""
    return any(_fails(case, version, target) for case in cases_of(name))


def _is_like(cause: Cause, example: Cause) -> bool:
    """A key suffices to keep two failures together. To call a bug known takes more, lest a new one hide."""
    if cause.site == example.site and cause.is_site_enough:
        needs = example.essentials if cause.verdict is Verdict.TIMEOUT else example.trigger
        return needs <= cause.all_features
    if cause.key != example.key:
        return False
    traits = example.traits - {features.STRIDE}  # the reducer often has to leave one in, to keep the shapes
    return example.switches <= cause.switches and (not traits or bool(traits & cause.traits))


def shown_by_code(cause: Cause, code: str) -> list[str]:
    """The known bugs of a back end whose faulty code is in this assembly. Many programs can lead to it."""
    at_site = (catalogue()[name] for name, example in signatures().items() if example.site == cause.site)
    return [bug.name for bug in at_site if bug.faulty_code and re.search(bug.faulty_code, code)]


def named(
    cause: Cause, target_name: str, version: str, target: Target | None = None, code: str = ""
) -> Cause:
    """With the name of the nearest known bug that has its code or its key, if this release has that bug."""
    alike = (name for name, example in signatures().items() if _is_like(cause, example))
    # A bug that has such code is not met without it.
    by_key = (name for name in alike if not (code and catalogue()[name].faulty_code))
    for name in [*shown_by_code(cause, code), *sorted(by_key, key=lambda n: cause.distance(signatures()[n]))]:
        bug = catalogue()[name].same_as or name
        if not target_name.startswith(PLANTED) and has_bug(bug, version, target):
            return replace(cause, known=bug)
    return cause


def signed_again(d: Diagnosis, is_miscompile: bool) -> Cause:
    """From what is stored, with no compiler. A migration calls this when the signatures change."""
    case = from_file(d.case)
    trial = Trial(case.module, kind_of(d.target).settings_type.of(d.settings), one_input(case))
    failure = Result(d.verdict, trial, detail=d.symptom, phase="run" if is_miscompile else "")
    return named(sign(failure, d.culprit), d.target, d.version, code=d.culprit.after)


def likely_duplicates(cause: Cause, others: Iterable[tuple[int, Cause]]) -> list[int]:
    """The ids of those that agree with it in pass, crash, trigger or ops, the likeliest first."""
    ranked = []
    for number, other in others:
        pairs = (cause.place, other.place), (cause.crash, other.crash), (cause.trigger, other.trigger)
        agreements = sum(bool(own) and own == theirs for own, theirs in pairs) + (not cause.distance(other))
        are_known_to_differ = cause.known and other.known and cause.known != other.known
        if agreements and other.component == cause.component and not are_known_to_differ:
            ranked.append((-agreements, cause.distance(other), number))
    return [number for *_, number in sorted(ranked)]
