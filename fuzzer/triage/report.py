"""A finding as Markdown, ready to paste into a bug tracker."""

from fuzzer.targets.blame import OWN_COMPILER
from fuzzer.targets.diagnosis import Diagnosis, fenced
from fuzzer.targets.registry import kind_of
from fuzzer.targets.result import Verdict
from fuzzer.targets.settings import describe

_WHAT = {Verdict.WRONG: "Wrong result", Verdict.CRASH: "Crash", Verdict.TIMEOUT: "Hang"}
_TRIED = "The whole program was checked again with this option, and then agrees with the reference."


def resolution_text(resolution: float) -> str:
    if not resolution:
        return "Any error in a result would have been seen."
    return f"A relative error of {resolution:.1g} would have been seen in every result."


def title(d: Diagnosis) -> str:
    project = kind_of(d.target).project
    if d.culprit.component == OWN_COMPILER:
        project = f"hlofuzz's own compiler, with {project}"
    return f"{_WHAT[d.verdict]} from {d.culprit.name} in {project} {d.version}"


def report(d: Diagnosis, is_users: bool = False) -> str:
    origin = "Found by hlofuzz in a real program" if is_users or d.source else "Found by a fuzzer (hlofuzz)"
    parts = [
        f"# {title(d)}",
        f"{origin}, then reduced. It failed in {d.repeats[0]} of {d.repeats[1]} fresh processes.",
        "**This is a planted fault, not a real bug.**" if d.target.startswith("planted:") else "",
        f"- Target: `{d.target}`, version {d.version}\n- Settings: `{describe(d.settings)}`",
        *(("## In your code", fenced("\n".join(d.source))) if d.source else ()),
        *(("## Workaround", _TRIED, fenced(d.workaround)) if d.workaround else ()),
        "## What goes wrong",
        fenced(d.symptom),
        "## Why this pass",
        "\n".join(f"- {line}" for line in d.culprit.evidence),
        *(() if d.culprit.component == OWN_COMPILER else kind_of(d.target).report_sections(d)),
        "## The HLO program, with its inputs",
        fenced(d.case.text),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"
