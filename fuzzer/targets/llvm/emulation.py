"""Whether a wrong result under emulation may be the emulator's doing."""

import re
from collections.abc import Iterator
from dataclasses import replace

from compiler.codegen.style import Style
from compiler.toolchain import cpus
from compiler.toolchain.options import NO_PASSES
from fuzzer.oracle.judge import Expectation
from fuzzer.targets.llvm import bisection
from fuzzer.targets.llvm.runner import LlvmRunner
from fuzzer.targets.llvm.settings import LlvmSettings, cpu_values
from fuzzer.targets.result import Result, Verdict, judge
from fuzzer.targets.trial import Trial


def _faulty_instruction(runner: LlvmRunner, trial: Trial[LlvmSettings]) -> str:
    """One in the code that this qemu is known to get wrong."""
    version = cpus.qemu_version(trial.settings.arch)
    if not (live := [each.mnemonics for each in trial.settings.machine.errata if version < each.fixed_in]):
        return ""
    assembly = runner.show(runner.harness(trial).ir, trial.settings.llvm, "assembly").value or b""
    found = re.search(rf"(?m)^\s+({'|'.join(live)})\s", assembly.decode())
    return found[1] if found else ""


def _controls(runner: LlvmRunner, settings: LlvmSettings) -> Iterator[tuple[LlvmRunner, LlvmSettings]]:
    """Unoptimized builds: for the same CPU, for the others, in the plainest style, and by another release."""
    plain, arch = replace(settings, opt=0, passes=NO_PASSES, flags=(), vector_lanes=1), settings.machine
    others = (
        cpu for cpu in arch.cpus if cpu.common and cpu.name != settings.cpu and cpu.since <= runner.release
    )
    yield from ((runner, each) for each in (plain, *(plain.updated(cpu_values(arch, cpu)) for cpu in others)))
    plainest = plain.updated({**vars(Style()), "fast_math": settings.fast_math})
    yield from ((build, plainest) for build in dict.fromkeys((runner, runner.bundled)))


def doubt(runner: LlvmRunner, failure: Result[LlvmSettings], expectation: Expectation) -> str:
    """Why LLVM cannot be charged with it; empty if it can."""
    trial = failure.trial

    def is_right(build: LlvmRunner, settings: LlvmSettings) -> bool:
        control = replace(trial, settings=settings)
        return judge(control, expectation, build.run([control], patience=10)[0]).verdict is Verdict.AGREE

    if mnemonic := _faulty_instruction(runner, trial):
        version = cpus.dotted(cpus.qemu_version(trial.settings.arch))
        why = f"the code uses {mnemonic}, which qemu {version} gets wrong"
    elif not any(is_right(*control) for control in _controls(runner, trial.settings)):
        why = "every unoptimized build fails under the emulator too, so the emulator may be at fault"
    else:
        return ""
    return "" if bisection.is_wrong_on_host(runner, failure) else why
