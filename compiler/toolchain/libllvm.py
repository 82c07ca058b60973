"""Drives a libLLVM through its C interface, and stands in for `opt` and `llc` where there are none.

    python3 libllvm.py LIBRARY BACK_END[,BACK_END...] opt|llc ARGUMENT...

BACK_END is X86, AArch64, PowerPC and so on. Reproducers carry a copy, so it needs only Python itself.
"""

import argparse
import ctypes
import sys
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path
from typing import Any

_PIC, _DEFAULT_CODE_MODEL, _RETURN_STATUS = 2, 0, 2


class RefusedError(Exception):
    """LLVM gave a message in place of a result."""


class LibLlvm:
    def __init__(self, path: str, back_ends: list[str]) -> None:
        self._library = ctypes.CDLL(path)
        for back_end in back_ends:
            for part in ("TargetInfo", "Target", "TargetMC", "AsmPrinter"):
                if hasattr(self._library, f"LLVMInitialize{back_end}{part}"):
                    self._call(f"Initialize{back_end}{part}")
        self._call("EnablePrettyStackTrace")
        self._pass_options = self._call("CreatePassBuilderOptions")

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
        """Calls a function that returns true on failure, and leaves a message."""
        message = c_void_p()
        if self._call(name, *arguments, byref(message), *([last] if last else []), returns=c_int):
            raise RefusedError(self._take_message(message))
        self._call("DisposeMessage", message)

    def targets(self) -> list[str]:
        names, target = [], self._call("GetFirstTarget")
        while target:
            names.append(self._call("GetTargetName", target, returns=c_char_p).decode())
            target = self._call("GetNextTarget", target)
        return names

    def set_flags(self, flags: list[str]) -> None:
        """Unlike `opt`, this ignores an unknown flag or value."""
        words = [word.encode() for word in ("llvm", *flags)]
        self._call("ParseCommandLineOptions", len(words), (c_char_p * len(words))(*words), "")

    def machine(self, triple: str, cpu: str, features: str, level: int) -> Any:
        target = c_void_p()
        self._require("GetTargetFromTriple", triple, byref(target))
        return self._call(
            "CreateTargetMachine", target, triple, cpu, features, level, _PIC, _DEFAULT_CODE_MODEL
        )

    def data_layout(self, machine: c_void_p) -> str:
        layout = self._call("CreateTargetDataLayout", machine)
        return self._take_message(self._call("CopyStringRepOfTargetData", layout))

    def parse(self, ir: str) -> c_void_p:
        text, module = ir.encode(), c_void_p()
        buffer = self._call("CreateMemoryBufferWithMemoryRangeCopy", text, c_size_t(len(text)), "ir")
        self._require("ParseIRInContext", self._call("ContextCreate"), buffer, byref(module))
        self._require("VerifyModule", module, _RETURN_STATUS)
        return module

    def retarget(self, module: c_void_p, triple: str, machine: c_void_p) -> None:
        self._call("SetTarget", module, triple)
        self._call("SetDataLayout", module, self.data_layout(machine))

    def optimize(self, module: c_void_p, passes: str, machine: c_void_p) -> None:
        for pipeline in (passes, "verify"):
            if error := self._call("RunPasses", module, pipeline, machine, self._pass_options):
                raise RefusedError(self._call("GetErrorMessage", error, returns=c_char_p).decode())

    def text(self, module: c_void_p) -> str:
        return self._take_message(self._call("PrintModuleToString", module))

    def emit(self, module: c_void_p, machine: c_void_p, assembly: bool) -> bytes:
        """This uses the module up."""
        buffer = c_void_p()
        self._require(
            "TargetMachineEmitToMemoryBuffer", machine, module, int(not assembly), last=byref(buffer)
        )
        size = self._call("GetBufferSize", buffer, returns=c_size_t)
        code = ctypes.string_at(self._call("GetBufferStart", buffer), size)
        self._call("DisposeMemoryBuffer", buffer)
        self._call("ContextDispose", self._call("GetModuleContext", module))
        return code


def main(path: str, back_ends: str, tool: str, *arguments: str) -> None:
    # The tools' own options have a value after an equals sign. Any other is one of LLVM's flags.
    own = {"-mtriple": "", "-mcpu": "", "-mattr": "", "-passes": "verify", "-filetype": "asm"}
    own |= {"-relocation-model": "", "-S": "", "-disable-output": ""}
    parser, flags, rest = argparse.ArgumentParser(prog=tool), list[str](), list[str]()
    parser.add_argument("input", nargs="?", default="/dev/stdin")
    parser.add_argument("-o", default="/dev/stdout")
    parser.add_argument("-O", type=int, default=2)
    for word in arguments:
        name, _, value = word.partition("=")
        if name in own:
            own[name] = value or "true"
        else:
            (flags if word.startswith("-") and len(name) > 3 else rest).append(word)
    given, llvm = parser.parse_args(rest), LibLlvm(path, back_ends.split(","))
    if "--version" in flags:
        print(*(f"    {name} - registered" for name in llvm.targets()), sep="\n", flush=True)
    llvm.set_flags(flags)  # which ends the process after --version or -help-hidden
    module, machine = llvm.parse(Path(given.input).read_text()), c_void_p()
    if own["-mtriple"]:
        machine = llvm.machine(own["-mtriple"], own["-mcpu"], own["-mattr"], given.O)
        llvm.retarget(module, own["-mtriple"], machine)
    if tool == "llc":
        Path(given.o).write_bytes(llvm.emit(module, machine, own["-filetype"] == "asm"))
    elif not own["-disable-output"]:
        llvm.optimize(module, own["-passes"], machine)
        Path(given.o).write_text(llvm.text(module))


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except (RefusedError, OSError) as error:
        sys.exit(f"error: {error}")
