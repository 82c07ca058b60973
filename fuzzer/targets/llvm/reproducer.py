"""Writes the files, and the part of a report, that show a bug with LLVM's own tools."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import replace

from compiler.toolchain import guest, installs, poison
from compiler.toolchain.archs import HOST
from compiler.toolchain.cpus import Execution
from compiler.toolchain.emulator import qemu_cpu
from compiler.toolchain.installs import Install
from compiler.toolchain.options import NO_PASSES, LlvmOptions, for_target
from compiler.toolchain.tools import llc_arguments, opt_arguments
from fuzzer.oracle.judge import expect
from fuzzer.targets.diagnosis import Diagnosis, fenced, render
from fuzzer.targets.expected_bits import expected_bits
from fuzzer.targets.llvm import ir_reduction
from fuzzer.targets.llvm.bisection import alone
from fuzzer.targets.llvm.freedoms import FAST_MATH
from fuzzer.targets.llvm.runner import LlvmRunner
from fuzzer.targets.llvm.settings import LlvmSettings
from fuzzer.targets.result import Verdict
from fuzzer.targets.trial import Trial

_SECONDS = 60  # for each of a script's commands
_SHOWN_LINES = 150


def _release(d: Diagnosis) -> int:
    return int(d.version.partition(".")[0])


def _guilty_step(d: Diagnosis) -> LlvmOptions:
    """The options that run only the pass at fault, or only the back end."""
    options = LlvmSettings.of(d.settings).llvm
    only_back_end = d.culprit.back_end or options.passes == NO_PASSES
    return replace(options, passes=NO_PASSES if only_back_end else alone(d.culprit.name))


def report_sections(d: Diagnosis) -> list[str]:
    step, lines = _guilty_step(d), d.culprit.before.splitlines()
    is_llc = step.passes == NO_PASSES
    command = ["llc", *llc_arguments(step)] if is_llc else ["opt", *opt_arguments(step, _release(d))]
    if len(lines) > _SHOWN_LINES:
        lines[_SHOWN_LINES:] = ["; ... the rest is in the attached file"]
    return [
        "## The IR before the pass",
        fenced(shlex.join([*command, "before.ll"]), "sh"),
        fenced("\n".join(lines), "llvm"),
        "The program is well defined: built at -O0 with a trap on every promise that its IR makes, "
        "it runs to the end and gives the expected result.",
    ]


def _attempts(d: Diagnosis, options: LlvmOptions, runs: bool) -> Iterator[tuple[str, str]]:
    """A comment, and the arguments of the script's `attempt`. The script adds the flags that LLVM knows."""

    def attempt(file: str, optimizer: LlvmOptions, back_end: LlvmOptions) -> str:
        opt = opt_arguments(replace(optimizer, flags=()), release=99)
        return shlex.join([file, *opt, "--", *llc_arguments(replace(back_end, flags=()))])

    usual = options.on_host() if options.execution is Execution.RETARGETED and runs else options
    if d.culprit.back_end:
        yield "The back end alone.", attempt("before.ll", _guilty_step(d), usual)
    elif d.culprit.before:
        plainest = usual if usual.machine.is_scalable else usual.unoptimized()
        yield "The guilty pass alone.", attempt("before.ll", _guilty_step(d), plainest)
    yield "The whole pipeline, from IR that every release reads.", attempt("input.ll", options, usual)


def files(d: Diagnosis, trial: Trial[LlvmSettings]) -> dict[str, str]:
    options, harness = trial.settings.llvm, LlvmRunner(Install()).harness(trial)
    layout, frame = harness.layout, harness.frames[0]
    names = [f"arg{k}" for k in range(len(layout.arguments))]
    names += [*(f"out{k}" for k in range(len(layout.results))), "arena"]
    buffers = [
        (name, size, frame[offset : offset + size].tolist() if name.startswith("arg") else [])
        for name, offset, size in zip(names, layout.offsets, layout.sizes, strict=True)
    ]
    checks = expected_bits(expect(trial.module, trial.inputs, FAST_MATH[trial.settings.fast_math]))
    # A compiler that crashed or hung left nothing after the pass, and so nothing to run.
    runs = d.verdict is Verdict.WRONG or bool(d.culprit.after)
    emulated, foreign = options.execution is Execution.EMULATED, options.machine is not HOST
    exposes = options.expose_poison or bool(d.culprit.broken_promise)
    script = render(
        __package__,
        "run.sh",
        d,
        exposes=exposes,
        release=_release(d),
        foreign=foreign,
        cc=f"{options.arch}-linux-gnu-gcc -static" if foreign else "cc",
        emulator=f"qemu-{options.arch} -cpu {qemu_cpu(options)}" if emulated else "",
        flags=shlex.join(options.all_flags),
        driver_arguments=shlex.join(llc_arguments(replace(options, opt=0, flags=()))),
        seconds=_SECONDS,
        runs=runs,
        attempts=_attempts(d, options, runs),
    )
    data_layout = re.search(r'target datalayout = "(.*)"', d.culprit.before)
    found = {
        "run.sh": script,
        "input.ll": for_target(harness.ir, options, data_layout[1] if data_layout else ""),
    }
    if exposes:
        found["poison.sed"] = poison.sed_script()
    if runs:
        found["driver.c"] = render(__package__, "driver.c", d, buffers=buffers, checks=checks)
    if runs and foreign:
        runtime = guest.runtime_ir(options.machine)
        found["driver.ll"] = render(
            __package__, "driver.ll", d, buffers=buffers, checks=checks, runtime=runtime
        )
    if d.culprit.back_end:
        found |= {"after.s": d.culprit.after, "after.ll": ""}
    if (
        d.culprit.before
        and not d.target.startswith("planted:")
        and (tools := installs.release_folder(_release(d)))
    ):
        step, driver = _guilty_step(d), found.get("driver.c", "")
        found["before.ll"] = ir_reduction.shrink(d, step, driver, tools / "bin", _release(d))
    return found
