"""A finding as Markdown, ready to paste into a bug tracker."""

import re
import shlex
from dataclasses import replace

from compiler.toolchain.options import NO_PASSES, LlvmOptions
from compiler.toolchain.tools import target_flags
from fuzzer.check.check import Verdict
from fuzzer.targets.llvm.bisection import alone
from fuzzer.targets.settings import Settings, describe
from fuzzer.triage.diagnosis import Diagnosis

_WHAT = {Verdict.WRONG: "Wrong result", Verdict.CRASH: "Crash", Verdict.TIMEOUT: "Hang"}
_SHOWN_LINES = 150


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", text))])
    return f"{fence}{language}\n{text.strip(chr(10))}\n{fence}"


def release_of(d: Diagnosis) -> int:
    return int(d.version.partition(".")[0])


def title(d: Diagnosis) -> str:
    project = {"llvm": "LLVM", "xla": "XLA:CPU (jaxlib)", "compiler": "hlofuzz's own compiler, with LLVM"}
    return f"{_WHAT[d.verdict]} from {d.culprit.name} in {project[d.culprit.component]} {d.version}"


def opt_arguments(options: LlvmOptions, release: int) -> list[str]:
    return ["-S", f"-passes={options.pipeline(release)}", *target_flags(options), *options.all_flags]


def llc_arguments(options: LlvmOptions) -> list[str]:
    return [f"-O{options.opt}", *target_flags(options), *options.all_flags]


def _llvm_section(d: Diagnosis) -> list[str]:
    options, culprit = Settings().updated(d.settings).llvm, d.culprit
    if culprit.back_end or options.passes == NO_PASSES:
        command = ["llc", *llc_arguments(options)]
    else:
        command = ["opt", *opt_arguments(replace(options, passes=alone(culprit.name)), release_of(d))]
    lines = culprit.before.splitlines()
    shown = "\n".join(
        lines[:_SHOWN_LINES] + ["; ... the rest is in the attached file"] * (len(lines) > _SHOWN_LINES)
    )
    return [
        "## The IR before the pass",
        fenced(shlex.join([*command, "before.ll"]), "sh"),
        fenced(shown, "llvm"),
        "The program is well defined: built at -O0 with a trap on every promise that its IR makes, it "
        "runs to "
        "the end and gives the expected result.",
    ]


def report(d: Diagnosis) -> str:
    parts = [
        f"# {title(d)}",
        "Found by a fuzzer (hlofuzz), then reduced. It failed in {} of {} fresh processes.".format(
            *d.repeats
        ),
        *["**This is a planted fault, not a real bug.**"] * d.target.startswith("planted:"),
        f"- Target: `{d.target}`, version {d.version}\n- Settings: `{describe(d.settings)}`",
        "## What goes wrong",
        fenced(d.symptom),
        "## Why this pass",
        "\n".join(f"- {line}" for line in d.culprit.evidence),
        *(_llvm_section(d) if d.culprit.component == "llvm" else ()),
        "## The HLO program, with its inputs",
        fenced(d.case.text),
    ]
    return "\n\n".join(parts) + "\n"
