"""The part of a report that LLVM's maintainers read first: the IR, the command, a lit test and Alive2."""

import re
import shlex
from dataclasses import replace

from compiler.toolchain.options import NO_PASSES, LlvmOptions
from compiler.toolchain.tools import llc_arguments, opt_arguments
from fuzzer.targets.diagnosis import Diagnosis, fenced
from fuzzer.targets.llvm import flags as llvm_flags
from fuzzer.targets.llvm.bisection import alone
from fuzzer.targets.llvm.settings import LlvmSettings
from fuzzer.targets.result import Verdict

_SHOWN_LINES = 150
_FUNCTION = re.compile(r"(?ms)^define .*?^}$")


def release_of(d: Diagnosis) -> int:
    return int(d.version.partition(".")[0])


def guilty_step(d: Diagnosis) -> LlvmOptions:
    """The options that run only the pass at fault, or only the back end."""
    options = LlvmSettings.of(d.settings).llvm
    if d.culprit.back_end or options.passes == NO_PASSES:
        return replace(
            options, passes=NO_PASSES, flags=tuple(filter(llvm_flags.reaches_back_end, options.flags))
        )
    return replace(options, passes=alone(d.culprit.name))


def _tidied(ir: str) -> str:
    """Without comments and the name of the source file."""
    ir = re.sub(r"(?m)^(?:;|source_filename).*\n| +; preds.*", "", ir)
    return re.sub(r"\n{3,}", "\n\n", ir).strip()


def _tidied_assembly(text: str) -> str:
    """Without the directives that only the linker and debuggers read."""
    return re.sub(
        r"(?m)^\s*\.(?:file|ident|size|type|globl|text|section|p2align|cfi_\w+|set|frame|f?mask)\b.*\n",
        "",
        text,
    )


def _shown(text: str, language: str, file: str) -> str:
    lines = text.splitlines()
    note = f"\n\nThe rest is in `{file}`." if len(lines) > _SHOWN_LINES else ""
    return fenced("\n".join(lines[:_SHOWN_LINES]), language) + note


def alive2_pair(before: str, after: str) -> str:
    """One module with `@src` and `@tgt`; empty unless the pass changed a lone function and nothing else."""
    shared, functions = dict[str, None](), []
    for name, ir in ("src", _tidied(before)), ("tgt", _tidied(after)):
        # Metadata and attribute groups are numbered in each module alone. Only `vscale` changes the meaning.
        scale = "".join(f" {found}" for found in re.findall(r"vscale_range\([^)]*\)", ir)[:1])
        ir = re.sub(r"(?m)^(?:attributes |!).*| #\d+|, ![\w.]+ !\d+", "", ir)
        if len(found := _FUNCTION.findall(ir)) != 1 or "metadata !" in ir:
            return ""
        functions.append(found[0].replace("@entry(", f"@{name}(", 1).replace(" {\n", f"{scale} {{\n", 1))
        shared |= dict.fromkeys(filter(None, _FUNCTION.sub("", ir).splitlines()))
    names = [named[0] for line in shared if (named := re.search(r"@[\w.]+", line))]
    return "\n\n".join(["\n".join(shared), *functions]) if len(names) == len(set(names)) else ""


def sections(d: Diagnosis) -> list[str]:
    step, before, after = guilty_step(d), d.culprit.before, d.culprit.after
    is_llc = step.passes == NO_PASSES
    command = shlex.join(
        ["llc", *llc_arguments(step)] if is_llc else ["opt", *opt_arguments(step, release_of(d))]
    )
    parts = ["## Reproducer", fenced(f"{command} before.ll -o -", "sh"), "`before.ll`:"]
    parts.append(_shown(_tidied(before), "llvm", "before.ll"))
    if after and is_llc:
        parts += ["The code that it becomes:", _shown(_tidied_assembly(after), "asm", "after.s")]
    elif after:
        parts += [f"After {d.culprit.name}:", _shown(_tidied(after), "llvm", "after.ll")]
    parts += ["As a lit test:", fenced(f"; RUN: {command} < %s | FileCheck %s", "llvm")]
    pair = alive2_pair(before, after) if d.verdict is Verdict.WRONG and after and not is_llc else ""
    if pair and pair.count("\n") <= 2 * _SHOWN_LINES:
        loops = " Its loops need `-src-unroll` and `-tgt-unroll`." if " phi " in pair else ""
        parts.append(
            f"<details><summary>For Alive2</summary>\n\nhlofuzz has not run `alive-tv` on it.{loops}"
        )
        parts += [fenced(pair, "llvm"), "</details>"]
    parts.append(
        "The program is well defined: built at -O0 with a trap on every promise that its IR makes, "
        "it runs to the end and gives the expected result."
    )
    return parts
