"""Another LLVM build, through the C interface of its libLLVM."""

import ctypes
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from functools import cache, cached_property
from typing import Any

from compiler.toolchain.archs import ARCHS
from compiler.toolchain.llvm import BadIrError, Handle
from compiler.toolchain.options import LlvmOptions, for_target

_PIC, _DEFAULT_CODE_MODEL, _RETURN_STATUS = 2, 0, 2


class Library:
    def __init__(self, path: str, release: int) -> None:
        self._release = release
        self._library = ctypes.CDLL(path)
        for target in (arch.back_end for arch in ARCHS.values()):
            for part in ("TargetInfo", "Target", "TargetMC", "AsmPrinter"):
                if hasattr(self._library, f"LLVMInitialize{target}{part}"):
                    self._call(f"Initialize{target}{part}")
        self._call("EnablePrettyStackTrace")
        self._machine = cache(self._create_machine)

    def _call(self, name: str, *arguments: Any, returns: Any = c_void_p) -> Any:
        function = getattr(self._library, f"LLVM{name}")
        function.restype = returns
        result = function(*(a.encode() if isinstance(a, str) else a for a in arguments))
        return c_void_p(result) if returns is c_void_p else result

    def _take_message(self, message: c_void_p) -> str:
        text = ctypes.string_at(message).decode(errors="replace")
        self._call("DisposeMessage", message)
        return text

    def _require(self, name: str, *arguments: Any, last: Any = None) -> None:
        """Call a function that returns true on failure, and leaves a message."""
        message = c_void_p()
        if self._call(name, *arguments, byref(message), *([last] if last else []), returns=c_int):
            raise BadIrError(self._take_message(message))
        self._call("DisposeMessage", message)

    def _create_machine(self, triple: str, cpu: str, features: str, opt: int) -> tuple[c_void_p, str]:
        target = c_void_p()
        self._require("GetTargetFromTriple", triple, byref(target))
        machine = self._call(
            "CreateTargetMachine", target, triple, cpu, features, opt, _PIC, _DEFAULT_CODE_MODEL
        )
        layout = self._call("CopyStringRepOfTargetData", self._call("CreateTargetDataLayout", machine))
        return machine, self._take_message(layout)

    def _machine_for(self, options: LlvmOptions) -> tuple[c_void_p, str]:
        return self._machine(options.triple, options.cpu, options.all_features, options.opt)

    @cached_property
    def _pass_options(self) -> Any:
        return self._call("CreatePassBuilderOptions")

    def set_flags(self, flags: tuple[str, ...]) -> None:
        words = [word.encode() for word in ("hlofuzz", *flags)]
        self._call("ParseCommandLineOptions", len(words), (c_char_p * len(words))(*words), "")

    def print_flags(self) -> None:
        self.set_flags(("-help-hidden",))

    def parse(self, ir: str, options: LlvmOptions) -> Handle:
        text, module = for_target(ir, options, self._machine_for(options)[1]).encode(), c_void_p()
        buffer = self._call("CreateMemoryBufferWithMemoryRangeCopy", text, c_size_t(len(text)), "ir")
        self._require("ParseIRInContext", self._call("ContextCreate"), buffer, byref(module))
        self._require("VerifyModule", module, _RETURN_STATUS)
        return module

    def optimize(self, module: Handle, options: LlvmOptions) -> Handle:
        machine, _ = self._machine_for(options)
        for passes in (options.pipeline(self._release), "verify"):
            if error := self._call("RunPasses", module, passes, machine, self._pass_options):
                raise BadIrError(self._call("GetErrorMessage", error, returns=c_char_p).decode())
        return module

    def text(self, module: Handle) -> str:
        return self._take_message(self._call("PrintModuleToString", module))

    def emit(self, module: Handle, options: LlvmOptions, assembly: bool = False) -> bytes:
        buffer, machine = c_void_p(), self._machine_for(options)[0]
        self._require(
            "TargetMachineEmitToMemoryBuffer", machine, module, int(not assembly), last=byref(buffer)
        )
        size = self._call("GetBufferSize", buffer, returns=c_size_t)
        code = ctypes.string_at(self._call("GetBufferStart", buffer), size)
        self._call("DisposeMemoryBuffer", buffer)
        self._call("ContextDispose", self._call("GetModuleContext", module))  # and its module
        return code
