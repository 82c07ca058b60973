"""Another LLVM build, through its `opt` and `llc` programs."""

import math
import os
import re
import resource
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path

from compiler.toolchain.llvm import BadIrError, Handle, ToolCrashError
from compiler.toolchain.options import NO_PASSES, LlvmOptions, for_target


def start_tool(
    command: Sequence[str], stdin: int = subprocess.PIPE, stdout: int = subprocess.PIPE
) -> subprocess.Popen[bytes]:
    """The program shares our standard error, and gets the CPU time that is left on our timer."""
    process = subprocess.Popen(command, stdin=stdin, stdout=stdout)
    if seconds := math.ceil(signal.getitimer(signal.ITIMER_PROF)[0]):
        resource.prlimit(process.pid, resource.RLIMIT_CPU, (seconds, seconds + 1))
    return process


def run_tool(command: Sequence[str], given: bytes = b"") -> bytes:
    process = start_tool(command)
    output, _ = process.communicate(given)
    if process.returncode:
        raise ToolCrashError(process.returncode, Path(command[0]).name)
    return output


def target_flags(options: LlvmOptions) -> list[str]:
    features = [f"-mattr={options.all_features}"] if options.all_features else []
    return [f"-mtriple={options.triple}", f"-mcpu={options.cpu}", *features]


def opt_arguments(options: LlvmOptions, release: int) -> list[str]:
    passes = "verify" if options.passes == NO_PASSES else options.pipeline(release)
    return ["-S", f"-passes={passes}", *target_flags(options), *options.all_flags]


def llc_arguments(options: LlvmOptions) -> list[str]:
    return [f"-O{options.opt}", *target_flags(options), "-relocation-model=pic", *options.all_flags]


class Tools:
    def __init__(self, folder: str, release: int) -> None:
        self._release = release
        self._opt, self._llc = (os.path.join(folder, "bin", name) for name in ("opt", "llc"))
        self._layouts: dict[str, str] = {}

    def set_flags(self, flags: tuple[str, ...]) -> None:
        """The tools take their flags with each command."""

    def print_flags(self) -> None:
        os.write(1, run_tool([self._opt, "-help-hidden"]))

    def parse(self, ir: str, options: LlvmOptions) -> Handle:
        if options.triple not in self._layouts:  # before release 18, `opt` does not work it out
            command = [self._llc, *target_flags(options), "-stop-after=finalize-isel", "-o", "-"]
            described = run_tool(command, b"define void @f() { ret void }").decode()
            if not (layout := re.search(r'target datalayout = "(.*)"', described)):
                raise BadIrError(f"{self._llc} gave no data layout")
            self._layouts[options.triple] = layout[1]
        return for_target(ir, options, self._layouts[options.triple])

    def optimize(self, module: Handle, options: LlvmOptions) -> Handle:
        text = run_tool([self._opt, *opt_arguments(options, self._release)], module.encode()).decode()
        # `opt` writes its -mcpu into the IR, where it would overrule the one given to `llc`.
        return re.sub(r' "target-(?:cpu|features)"="[^"]*"', "", text)

    def text(self, module: Handle) -> str:
        return str(module)

    def emit(self, module: Handle, options: LlvmOptions, assembly: bool = False) -> bytes:
        output = [f"-filetype={'asm' if assembly else 'obj'}", "-o", "-"]
        return run_tool([self._llc, *llc_arguments(options), *output], module.encode())
