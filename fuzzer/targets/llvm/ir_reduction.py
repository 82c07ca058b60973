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
from compiler.toolchain.archs import HOST
from compiler.toolchain.cpus import Execution
from compiler.toolchain.options import NO_PASSES, LlvmOptions
from compiler.toolchain.tools import llc_arguments, opt_arguments
from fuzzer.targets.cause import crash_kind
from fuzzer.targets.diagnosis import Diagnosis
from fuzzer.targets.result import Verdict

WRONG_STATUS = 3  # a driver exits with this, since an emulator that fails exits with 1
_SECONDS = 40
# These only drop promises and descriptions, which cannot make a defined program undefined.
_SAFE = "attributes,metadata,instruction-flags,module-data"
# These change what is computed, so a candidate must also still compute the right thing, both at -O0
# and under an optimizer that would exploit undefined behaviour, and gain no poison.
_CHECKED = "instructions,simplify-instructions,operands-skip"


def _test(d: Diagnosis, options: LlvmOptions, tools: Path, release: int) -> str:
    """A shell script that exits 0 while its argument still shows the bug."""
    undefined = sum(bool(re.search(r"\b(?:poison|undef)\b", line)) for line in d.culprit.before.splitlines())
    opt, llc = (shlex.quote(str(tools / name)) for name in ("opt", "llc"))
    plain = shlex.join(llc_arguments(replace(options, arch=HOST.name).unoptimized()))
    if options.passes == NO_PASSES:
        step, back_end = 'cp "$1" out.ll', shlex.join(llc_arguments(options))
    else:
        step, back_end = f'{opt} {shlex.join(opt_arguments(options, release))} "$1" -o out.ll', plain
    if d.culprit.broken_promise:
        step += " && sed -i -E -f poison.sed out.ll"
    emit = "-filetype=obj -o code.o"
    if d.verdict is Verdict.CRASH:
        phrase = max(re.findall(r"[A-Za-z][A-Za-z ]+[A-Za-z]", crash_kind(d.symptom)), key=len, default="")
        wanted = "Stack dump" if d.symptom.startswith("SIG") else phrase
        return f"({step} && {llc} {back_end} {emit} out.ll) 2>&1 | grep -qF {shlex.quote(wanted)}"
    run = "cc driver.o code.o -lm -o test || exit 1; timeout 5 ./test"
    return f"""
[ "$(grep -cwE 'poison|undef' "$1")" -le {undefined} ] && grep -q 'target triple' "$1" || exit 1
{step} && sed -i -E 's/ "target-(cpu|features)"="[^"]*"//g' out.ll || exit 1
{llc} {back_end} {emit} out.ll || exit 1
{run}; [ $? = {WRONG_STATUS} ] || exit 1
sed -E -f poison.sed "$1" | {llc} {plain} {emit} || exit 1
{run} || exit 1
{opt} -passes=sroa,instsimplify,simplifycfg "$1" | {llc} {plain} {emit} || exit 1
{run}"""


def shrink(d: Diagnosis, options: LlvmOptions, driver: str, tools: Path, release: int) -> tuple[str, str]:
    """The IR before the pass, and what the pass makes of it."""
    before = _reduced(d, options, driver, tools, release)
    if before == d.culprit.before or not d.culprit.after:
        return before, d.culprit.after
    tool, *arguments = (
        ("llc", *llc_arguments(options)) if d.culprit.back_end else ("opt", *opt_arguments(options, release))
    )
    done = subprocess.run(
        [tools / tool, *arguments], input=before, capture_output=True, text=True, check=False
    )
    return (d.culprit.before, d.culprit.after) if done.returncode else (before, done.stdout)


def _reduced(d: Diagnosis, options: LlvmOptions, driver: str, tools: Path, release: int) -> str:
    """Unchanged if the tools are missing or it cannot be run here."""
    before, is_native = d.culprit.before, options.execution is Execution.NATIVE
    runnable = options.machine is HOST and (is_native or not (d.culprit.back_end or HOST.is_scalable))
    wanted = (d.verdict is Verdict.CRASH and not d.culprit.after) or (
        d.verdict is Verdict.WRONG and runnable and shutil.which("cc")
    )
    if not (wanted and (tools / "llvm-reduce").exists()):
        return before
    with tempfile.TemporaryDirectory(prefix="hlofuzz-") as name:
        scratch = Path(name)
        (scratch / "driver.c").write_text(driver)
        (scratch / "before.ll").write_text(before)
        (scratch / "poison.sed").write_text(poison.sed_script())
        (scratch / "test.sh").write_text(f"#!/bin/sh\n{_test(d, options, tools, release)}\n")
        (scratch / "test.sh").chmod(0o755)
        passes = [f"--delta-passes={_SAFE},{_CHECKED}"] if d.verdict is Verdict.WRONG else []
        command = shlex.join(
            [str(tools / "llvm-reduce"), "--test=./test.sh", *passes, "before.ll", "-o", "reduced.ll"]
        )
        if d.verdict is Verdict.WRONG:
            command = f"cc -w -c driver.c && {command}"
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
            return before
        text = reduced.read_text()
    return text if len(text) < len(before) else before
