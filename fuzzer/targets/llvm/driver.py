"""Inside the sandbox: compiles IR with one LLVM build, and runs it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from compiler.toolchain import poison
from compiler.toolchain.archs import HOST
from compiler.toolchain.bundled import VERSION, Bundled
from compiler.toolchain.cpus import Execution
from compiler.toolchain.emulator import Emulator, guest_objects
from compiler.toolchain.installs import Install
from compiler.toolchain.jit import Jit
from compiler.toolchain.library import Library
from compiler.toolchain.llvm import Handle, Llvm
from compiler.toolchain.options import NO_PASSES, Call, LlvmOptions
from compiler.toolchain.tools import Tools
from fuzzer.targets.llvm.faults import Planted

Enter = Callable[[str, float], None]
_WARM_UP = "define void @entry(ptr %p) #0 {\n  store i32 0, ptr %p\n  ret void\n}\n"


def _merged(modules: Sequence[str]) -> str:
    """Their definitions have different names, but they may have the same declarations and metadata."""
    text = "\n".join(modules)
    declarations = dict.fromkeys(re.findall(r"(?m)^(?:declare |!).*$", text))
    return "\n".join([re.sub(r"(?m)^(?:declare |!).*$", "", text), *declarations, ""])


class Driver:
    def __init__(self, llvm: Llvm, helpers_ir: str) -> None:
        bundled, plain = Bundled(), LlvmOptions(opt=0)
        self._llvm, self._jit = llvm, Jit(bundled.emit(bundled.parse(helpers_ir, plain), plain))
        if not isinstance(llvm, Tools):  # what LLVM sets up on first use is then shared by every child
            self._code(lambda *_: None, _WARM_UP, LlvmOptions(), 0)

    def start(self, _: Enter, flags: tuple[str, ...]) -> None:
        self._llvm.set_flags(flags)

    def bundled_version(self, _: Enter) -> str:
        return VERSION

    def print_flags(self, _: Enter) -> None:
        self._llvm.print_flags()

    def guest(self, _: Enter, options: LlvmOptions, arity: int, helpers_ir: str) -> dict[str, list[bytes]]:
        return guest_objects(options, arity, helpers_ir)

    def changes(self, enter: Enter, ir: str, options: LlvmOptions, seconds: float) -> bool:
        """Whether the passes change the IR, beyond putting its loops in the form that loop passes need."""

        def after(passes: str) -> str:
            plain = replace(options, passes=passes, expose_poison=False)
            text = self._llvm.text(self._optimized(enter, ir, plain, seconds))
            return re.sub(r"(?m) *;.*$", "", text)  # comments list a block's predecessors in no fixed order

        changed = after(options.passes)
        return all(changed != after(idle) for idle in ("no-op-function", "loop(no-op-loop)"))

    def _optimized(self, enter: Enter, ir: str, options: LlvmOptions, seconds: float) -> Handle:
        enter("optimize", seconds)
        module = self._llvm.parse(ir, options)
        module = module if options.passes == NO_PASSES else self._llvm.optimize(module, options)
        if options.expose_poison and (exposed := poison.expose(text := self._llvm.text(module))) != text:
            return self._llvm.parse(exposed, options)
        return module

    def _code(self, enter: Enter, ir: str, options: LlvmOptions, seconds: float) -> bytes:
        module = self._optimized(enter, ir, options, seconds)
        enter("codegen", seconds)
        if options.execution is Execution.RETARGETED:
            if options.own_back_end:
                text = self._llvm.text(module)
                self._llvm.emit(module, options)
                module = self._llvm.parse(text, options)
            options = options.on_host()
        return self._llvm.emit(module, options)

    def show(self, enter: Enter, ir: str, options: LlvmOptions, stage: str, seconds: float) -> Any:
        module = self._optimized(enter, ir, options, seconds)
        if stage == "ir":
            return self._llvm.text(module)
        enter("codegen", seconds)
        return self._llvm.emit(module, options, assembly=stage == "assembly")

    def run(
        self,
        enter: Enter,
        options: LlvmOptions,
        modules: Sequence[str],
        calls: Sequence[Call],
        seconds: tuple[float, float],
        emulator: Emulator | None,
    ) -> Sequence[bytes | None]:
        """Each module defines its call's entry."""
        code = self._code(enter, _merged(modules) if len(modules) > 1 else modules[0], options, seconds[0])
        enter("link", 60)
        if emulator:
            image = emulator.link(code, [call.entry for call in calls])
            enter("run", seconds[1])
            return emulator.run(image, calls)
        assert options.arch == HOST.name
        library = self._jit.load(code, [call.entry for call in calls])
        enter("run", seconds[1])
        return [self._jit.run(library, call) for call in calls]


def load(install: Install, faults: Sequence[str], helpers_ir: str) -> Driver:
    llvm: Llvm
    if install.library:
        llvm = Library(install.library, install.release)
    else:
        llvm = Tools(install.folder, install.release) if install.folder else Bundled()
    return Driver(Planted(llvm, faults) if faults else llvm, helpers_ir)
