"""Writes the files that show a bug with LLVM's own tools."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from compiler.toolchain import installs, libllvm, poison
from compiler.toolchain.archs import HOST
from compiler.toolchain.cpus import Execution
from compiler.toolchain.emulator import linker_flags, qemu_cpu
from compiler.toolchain.frames import POISON
from compiler.toolchain.helpers import helpers_ir
from compiler.toolchain.installs import Install
from compiler.toolchain.options import LlvmOptions, for_target
from compiler.toolchain.runtime import runtime_ir
from compiler.toolchain.tools import llc_arguments, opt_arguments
from fuzzer.oracle.judge import expect
from fuzzer.targets.diagnosis import PLANTED, Diagnosis, render
from fuzzer.targets.expected_bits import expected_bits
from fuzzer.targets.llvm import flags as llvm_flags
from fuzzer.targets.llvm import ir_reduction, report
from fuzzer.targets.llvm.freedoms import FAST_MATH
from fuzzer.targets.llvm.ir_reduction import WRONG_STATUS
from fuzzer.targets.llvm.runner import Harness, LlvmRunner
from fuzzer.targets.llvm.settings import LlvmSettings
from fuzzer.targets.result import Verdict
from fuzzer.targets.trial import Trial

NAMES = """before.ll after.ll after.s input.ll alive2.ll driver.c driver.ll helpers.ll poison.sed libllvm.py
    run_wasm.py run.sh""".split()
_SECONDS = 60  # for each of a script's commands


class _Buffer(NamedTuple):
    name: str
    offset: int  # in the frame
    size: int
    contents: list[int]  # of an argument
    is_written: bool


def _attempts(d: Diagnosis, options: LlvmOptions, runs: bool) -> Iterator[tuple[str, str]]:
    """A comment, and the arguments of the script's `attempt`. The script adds the flags that LLVM knows."""

    def attempt(file: str, optimizer: LlvmOptions, back_end: LlvmOptions) -> str:
        opt = opt_arguments(replace(optimizer, flags=()), release=99)
        return shlex.join([file, *opt, "--", *llc_arguments(replace(back_end, flags=()))])

    usual = options.on_host() if options.execution is Execution.RETARGETED and runs else options
    if d.culprit.back_end:
        yield "The back end alone.", attempt("before.ll", report.guilty_step(d), usual)
    elif d.culprit.before:
        plainest = usual if usual.machine.is_scalable else usual.unoptimized()
        yield "The guilty pass alone.", attempt("before.ll", report.guilty_step(d), plainest)
    yield "The whole pipeline, from IR that every release reads.", attempt("input.ll", options, usual)


def _drivers(d: Diagnosis, trial: Trial[LlvmSettings], harness: Harness) -> dict[str, str]:
    """The programs that call the code on the same memory as a hunt does."""
    settings, layout, frame = trial.settings, harness.layout, harness.frames[0].tolist()
    arch, count = settings.machine, len(layout.arguments)
    names = [*(f"arg{k}" for k in range(count)), *(f"out{k}" for k in range(len(layout.results))), "arena"]
    buffers = {
        name: _Buffer(name, offset, size, frame[offset : offset + size] if k < count else [], k >= count)
        for k, (name, offset, size) in enumerate(zip(names, layout.offsets, layout.sizes, strict=True))
    }
    checks = expected_bits(expect(trial.module, trial.inputs, FAST_MATH[settings.fast_math]))
    values: dict[str, Any] = {
        "buffers": list(buffers.values()),
        "checks": [(buffers[check.name].offset + check.element * check.bytes, check) for check in checks],
        "frame": frame,
        "poison": POISON,
        "wrong": WRONG_STATUS,
        "big_endian": arch.byte_order == "big",
    }
    found = {"driver.c": render(__package__, "driver.c", d, **values)}
    if arch is not HOST:
        found["driver.ll"] = render(
            __package__, "driver.ll", d, arch=arch, runtime=runtime_ir(arch), **values
        )
    if arch.system_calls is None:
        found["run_wasm.py"] = render(__package__, "run_wasm.py", d, **values)
    if re.search(r"\b(?:half|bfloat)\b", harness.ir):
        found["helpers.ll"] = helpers_ir(arch.half_carrier) + "attributes #0 = { nounwind }\n"
    return found


def _script(d: Diagnosis, options: LlvmOptions, others: dict[str, str]) -> str:
    """`others` are the files that will lie beside it."""
    arch, runs, emulator = options.machine, "driver.c" in others, ""
    if options.execution is Execution.EMULATED:
        emulator = (
            f"qemu-{arch.name} -cpu {qemu_cpu(options)}" if arch.system_calls else "$PYTHON run_wasm.py"
        )
    return render(
        __package__,
        "run.sh",
        d,
        exposes="poison.sed" in others,
        has_helpers="helpers.ll" in others,
        runs=runs,
        hangs=d.verdict is Verdict.TIMEOUT,
        is_illegal=d.symptom.startswith("SIGILL"),
        release=report.release_of(d),
        back_ends=",".join(dict.fromkeys((arch.back_end, HOST.back_end))),
        foreign=arch is not HOST,
        cc="cc" if arch is HOST else f"clang --target={arch.triple} -static",
        emulator=emulator,
        linker_flags=shlex.join(linker_flags(arch, ["check"])),
        flags=shlex.join(" ".join(llvm_flags.spellings(flag)) for flag in options.all_flags),
        driver_arguments=shlex.join(llc_arguments(options.unoptimized())),
        seconds=_SECONDS,
        wrong=WRONG_STATUS,
        attempts=_attempts(d, options, runs),
    )


def files(d: Diagnosis, trial: Trial[LlvmSettings]) -> dict[str, str]:
    options, harness, culprit = trial.settings.llvm, LlvmRunner(Install()).harness(trial), d.culprit
    data_layout = re.search(r'target datalayout = "(.*)"', culprit.before)
    found = {
        "input.ll": for_target(harness.ir, options, data_layout[1] if data_layout else ""),
        "libllvm.py": Path(libllvm.__file__).read_text(),
    }
    if options.expose_poison or culprit.broken_promise:
        found["poison.sed"] = poison.sed_script()
    # A compiler that crashed or hung left nothing after the pass, and so nothing to run.
    if d.verdict is Verdict.WRONG or culprit.after:
        found |= _drivers(d, trial, harness)
    found["run.sh"] = _script(d, options, found)
    before, after, release = culprit.before, culprit.after, report.release_of(d)
    if before and not d.target.startswith(PLANTED) and (tools := installs.release_folder(release)):
        step, driver = report.guilty_step(d), found.get("driver.c", "")
        before, after = ir_reduction.shrink(d, step, driver, tools / "bin", release)
    if d.verdict is Verdict.WRONG and not culprit.back_end:
        found["alive2.ll"] = report.alive2_pair(before, after)
    return found | {"before.ll": before, "after.ll": "", "after.s" if culprit.back_end else "after.ll": after}
