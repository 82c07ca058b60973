"""A finding as Markdown, ready to paste into a bug tracker."""

import re
from collections.abc import Iterator, Sequence

from fuzzer.targets.blame import OWN_COMPILER
from fuzzer.targets.diagnosis import PLANTED, Diagnosis, fenced
from fuzzer.targets.registry import kind_of
from fuzzer.targets.result import Verdict
from fuzzer.targets.settings import describe
from fuzzer.triage.catalogue import catalogue
from fuzzer.triage.releases import BUG_IS_GONE, BUG_IS_THERE, Release

_WHAT = {Verdict.WRONG: "Wrong result", Verdict.CRASH: "Crash", Verdict.TIMEOUT: "Hang"}
_TRIED = "The whole program was checked again with this option, and then agrees with the reference."
_REPRODUCER = {None: "not run", BUG_IS_THERE: "shows the bug", BUG_IS_GONE: "passes"}


def resolution_text(resolution: float) -> str:
    if not resolution:
        return "Any error in a judged element would have been seen."
    return f"A relative error of {resolution:.1g} would have been seen in every result."


def title(d: Diagnosis) -> str:
    project = kind_of(d.target).project
    if d.culprit.component == OWN_COMPILER:
        project = f"hlofuzz's own compiler, with {project}"
    if d.target.startswith(PLANTED):
        project = f"{d.target}, a deliberate fault in {project}"
    where = f"{_WHAT[d.verdict]} from {d.culprit.name} in {project} {d.version}"
    return ": ".join(filter(None, [where, d.cause.describe(d.symptom)]))


def _known(d: Diagnosis) -> str:
    if not (bug := catalogue().get(d.cause.known)):
        return ""
    link = f"It was reported as {bug.upstream}." if bug.upstream else "No upstream report of it is known."
    sentences = f"This matches the known bug `{bug.name}`:", bug.title, bug.open_in_spec, link
    return " ".join(filter(None, sentences))


def _around_the_pass(d: Diagnosis) -> list[str]:
    """The target's own account, or else just the program before and after."""
    if d.culprit.component != OWN_COMPILER and (sections := kind_of(d.target).report_sections(d)):
        return sections
    if not d.culprit.after:
        return []
    name = d.culprit.name
    return [f"## Before {name}", fenced(d.culprit.before), f"## After {name}", fenced(d.culprit.after)]


def _releases(d: Diagnosis, releases: Sequence[Release]) -> Iterator[str]:
    rows = ["| release | the case | the reproducer |", "| --- | --- | --- |"]
    for each in sorted(releases, key=lambda each: [int(part) for part in re.findall("[0-9]+", each.version)]):
        outcome = "passes" if each.verdict.is_pass else each.verdict
        rows.append(f"| {each.version} | {outcome} | {_REPRODUCER.get(each.reproducer, 'cannot tell')} |")
    yield "\n".join(rows)
    if any(each.verdict.is_pass and each.reproducer == BUG_IS_THERE for each in releases):
        yield "Where only the reproducer fails, the bug is there too, though the case does not reach it."
    if releases[0].misses_the_bug:
        yield f"**The reproducer misses the bug on {d.version}, which has it.**"
    kind = kind_of(d.target)
    if flags := kind.special_flags(kind.settings_type.of(d.settings)):
        yield f"This case was seen to fail with flags that are not the default: `{' '.join(flags)}`."
        if d.culprit.back_end:
            yield "The fault is in the back end, which needs only the flags in the command above."
    else:
        yield "Default flags suffice."


def report(d: Diagnosis, releases: Sequence[Release] = (), is_users: bool = False) -> str:
    """What a maintainer needs comes first, and what only hlofuzz needs comes last."""
    origin = "Found by hlofuzz in a real program" if is_users or d.source else "Found by a fuzzer (hlofuzz)"
    parts = [
        f"# {title(d)}",
        f"{origin}, then reduced. It failed in {d.repeats[0]} of {d.repeats[1]} fresh processes.",
        "**This is a planted fault, not a real bug.**" if d.target.startswith(PLANTED) else "",
        _known(d),
        *(("## In your code", fenced("\n".join(d.source))) if d.source else ()),
        *(("## Workaround", _TRIED, fenced(d.workaround)) if d.workaround else ()),
        *_around_the_pass(d),
        "## What goes wrong",
        fenced(d.symptom),
        "## Releases",
        *_releases(d, releases or [Release(d.target, d.version, d.verdict)]),
        "## Why this pass",
        "\n".join(f"- {line}" for line in d.culprit.evidence),
        "## The case, for `fuzz check`",
        fenced(d.case.text),
        f"- Target: `{d.target}`, version {d.version}\n- Settings: `{describe(d.settings)}`",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"
