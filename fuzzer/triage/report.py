"""A finding as Markdown, ready to paste into a bug tracker."""

from fuzzer.targets.blame import OWN_COMPILER
from fuzzer.targets.diagnosis import Diagnosis, fenced
from fuzzer.targets.registry import kind_of
from fuzzer.targets.result import Verdict
from fuzzer.targets.settings import describe

_WHAT = {Verdict.WRONG: "Wrong result", Verdict.CRASH: "Crash", Verdict.TIMEOUT: "Hang"}


def title(d: Diagnosis) -> str:
    project = kind_of(d.target).project
    if d.culprit.component == OWN_COMPILER:
        project = f"hlofuzz's own compiler, with {project}"
    return f"{_WHAT[d.verdict]} from {d.culprit.name} in {project} {d.version}"


def report(d: Diagnosis) -> str:
    parts = [
        f"# {title(d)}",
        "Found by a fuzzer (hlofuzz), then reduced. It failed in {} of {} fresh processes.".format(
            *d.repeats
        ),
        "**This is a planted fault, not a real bug.**" if d.target.startswith("planted:") else "",
        f"- Target: `{d.target}`, version {d.version}\n- Settings: `{describe(d.settings)}`",
        "## What goes wrong",
        fenced(d.symptom),
        "## Why this pass",
        "\n".join(f"- {line}" for line in d.culprit.evidence),
        *(() if d.culprit.component == OWN_COMPILER else kind_of(d.target).report_sections(d)),
        "## The HLO program, with its inputs",
        fenced(d.case.text),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"
