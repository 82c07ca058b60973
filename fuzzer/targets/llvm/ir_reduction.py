"""Shrinks an exported reproducer's IR further with llvm-reduce."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from compiler.toolchain import poison
from compiler.toolchain.cpus import Execution
from compiler.toolchain.options import NO_PASSES
from fuzzer.check.check import Verdict
from fuzzer.targets.llvm.bisection import alone
from fuzzer.targets.settings import Settings
from fuzzer.triage.cause import crash_kind
from fuzzer.triage.diagnosis import Diagnosis
from fuzzer.triage.report import llc_arguments, opt_arguments, release_of

_SECONDS = 40
# These only drop promises and descriptions, which cannot make a defined program undefined.
_SAFE = "attributes,metadata,instruction-flags,module-data"
# These change what is computed, so a candidate must also still compute the right thing, both at -O0
# and under an optimizer that would exploit undefined behaviour, and gain no poison.
_CHECKED = "instructions,simplify-instructions,operands-skip"


def _test(d: Diagnosis, tools: Path, undefined: int) -> str:
    options = Settings().updated(d.settings).llvm
    opt, llc = (shlex.quote(str(tools / name)) for name in ("opt", "llc"))
    plain = replace(options, opt=0, cpu="x86-64", features="", flags=())
    if d.culprit.back_end or options.passes == NO_PASSES:
        step, back_end = 'cp "$1" out.ll', llc_arguments(options)
    else:
        arguments = opt_arguments(replace(options, passes=alone(d.culprit.name)), release_of(d))
        step, back_end = f'{opt} {shlex.join(arguments)} "$1" -o out.ll', llc_arguments(plain)
    step += " && sed -i -E -f poison.sed out.ll" * bool(d.culprit.broken_promise)
    emit = "-relocation-model=pic -filetype=obj -o code.o"
    if d.verdict is Verdict.CRASH:
        phrase = max(re.findall(r"[A-Za-z][A-Za-z ]+[A-Za-z]", crash_kind(d.symptom)), key=len, default="")
        wanted = "Stack dump" if d.symptom.startswith("SIG") else phrase
        return f"({step} && {llc} {shlex.join(back_end)} {emit} out.ll) 2>&1 | grep -qF {shlex.quote(wanted)}"
    run = "cc driver.o code.o -lm -o test || exit 1; timeout 5 ./test"
    return f"""
[ "$(grep -cwE 'poison|undef' "$1")" -le {undefined} ] && grep -q 'target triple' "$1" || exit 1
{step} && sed -i -E 's/ "target-(cpu|features)"="[^"]*"//g' out.ll || exit 1
{llc} {shlex.join(back_end)} {emit} out.ll || exit 1
{run}; [ $? = 1 ] || exit 1
sed -E -f poison.sed "$1" | {llc} {shlex.join(llc_arguments(plain))} {emit} || exit 1
{run} || exit 1
{opt} -passes=sroa,instsimplify,simplifycfg "$1" | {llc} {shlex.join(llc_arguments(plain))} {emit} || exit 1
{run}"""


def shrink(d: Diagnosis, folder: Path, tools: Path) -> str | None:
    """None if the tools are missing, the IR cannot be run here, or it gets no smaller."""
    options, before = Settings().updated(d.settings).llvm, d.culprit.before
    runnable = options.arch == "x86_64" and (options.execution is Execution.NATIVE or not d.culprit.back_end)
    wanted = (d.verdict is Verdict.CRASH and not d.culprit.after) or (
        d.verdict is Verdict.WRONG and runnable and shutil.which("cc")
    )
    if not (wanted and (tools / "llvm-reduce").exists()):
        return None
    with tempfile.TemporaryDirectory(prefix="hlofuzz-") as name:
        scratch = Path(name)
        undefined = sum(bool(re.search(r"\b(?:poison|undef)\b", line)) for line in before.splitlines())
        (scratch / "before.ll").write_text(before)
        (scratch / "poison.sed").write_text(poison.sed_script())
        (scratch / "test.sh").write_text(f"#!/bin/sh\n{_test(d, tools, undefined)}\n")
        (scratch / "test.sh").chmod(0o755)
        passes = [f"--delta-passes={_SAFE},{_CHECKED}"] if d.verdict is Verdict.WRONG else []
        command = shlex.join(
            [str(tools / "llvm-reduce"), "--test=./test.sh", *passes, "before.ll", "-o", "reduced.ll"]
        )
        if d.verdict is Verdict.WRONG:
            command = f"cc -w -c {shlex.quote(str(folder.resolve() / 'driver.c'))} && {command}"
        quiet = subprocess.DEVNULL
        with subprocess.Popen(
            ["sh", "-c", command], cwd=scratch, stdout=quiet, stderr=quiet, start_new_session=True
        ) as process:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_SECONDS)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        # It may have been stopped while writing, so the result is tested once more.
        reduced = scratch / "reduced.ll"
        if (
            not reduced.exists()
            or subprocess.run(
                ["./test.sh", reduced], cwd=scratch, capture_output=True, check=False
            ).returncode
        ):
            return None
        text = reduced.read_text()
    return text if len(text) < len(before) else None
