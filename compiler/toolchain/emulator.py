"""Links object files with the guest program, and runs them under qemu-user."""

import ctypes
import os
import re
import struct
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import cache
from typing import Any

from compiler.toolchain import cpus, guest
from compiler.toolchain.archs import HOST, Arch
from compiler.toolchain.bundled import Bundled
from compiler.toolchain.llvm import BadIrError, ToolCrashError
from compiler.toolchain.options import Call, LlvmOptions
from compiler.toolchain.tools import run_tool, start_tool

_MESSAGE = struct.Struct("<qddd")
_USUAL_ARITY = 32


@cache
def guest_object(arch: Arch, abi: str, arity: int) -> bytes:
    bundled, options = Bundled(abi), LlvmOptions(opt=0, arch=arch.name, cpu=arch.cpus[0].name)
    return bundled.emit(bundled.parse(guest.guest_ir(arch, arity), options), options)


@cache
def _library_function(number: int) -> Any:
    name, scalar, arity = guest.LIBRARY[number - 1]
    type_ = ctypes.c_float if scalar == "float" else ctypes.c_double
    function = ctypes.CFUNCTYPE(type_, *[type_] * arity)((name, ctypes.CDLL("libm.so.6")))
    return lambda *arguments: function(*arguments[:arity])


@cache
def qemu_version(arch: str) -> tuple[int, ...]:
    if not cpus.emulator(arch):
        return (99,)
    described = subprocess.run(
        [str(cpus.emulator(arch)), "--version"], capture_output=True, text=True, check=False
    )
    return tuple(map(int, re.findall(r"\d+", described.stdout.partition("version")[2])[:3]))


def qemu_cpu(options: LlvmOptions) -> str:
    bits = options.vector_bits or 128
    zfh = "zfh" if qemu_version(options.arch) >= (8, 1) else "Zfh"
    return options.machine.qemu_cpu.format(bits=bits, bytes=bits // 8, zfh=zfh)


class Emulated:
    """A linked program, in a file that has no name and so cannot be left behind."""

    def __init__(self, code: bytes, helpers: bytes, options: LlvmOptions, arity: int) -> None:
        # A release's default float ABI shows in the object's header, and the guest must share it.
        arch, hard_float = options.machine, bool(code[48] & 0x6)
        abi = arch.float_abis[hard_float] if arch.float_abis else ""
        runtime = [guest_object(arch, abi, max(arity, _USUAL_ARITY))]
        runtime += [helpers] if arch.calls_half_helpers and arch is HOST else []
        with ExitStack() as stack:
            paths = [stack.enter_context(_MemoryFile(part)).path for part in (*runtime, code)]
            try:
                image = run_tool([str(cpus.linker()), "-static", "--threads=1", "-o", "-", *paths])
            except ToolCrashError:
                raise BadIrError("the code cannot be linked") from None
        self._image, self._options = image, options

    def run(self, calls: Sequence[Call]) -> list[bytes | None]:
        """Of several calls, one that ends the emulator gives None, and the rest go to a new one."""
        options, results = self._options, list[bytes | None]()
        with _MemoryFile(self._image) as program:
            command = [str(cpus.emulator(options.arch)), "-cpu", qemu_cpu(options), program.path]
            while len(results) < len(calls):
                with suppress(BrokenPipeError, EOFError), start_tool(command) as process:
                    for call in calls[len(results) :]:
                        results.append(_exchange(process, call))
                    break
                if len(calls) == 1:
                    raise ToolCrashError(process.wait(), "qemu")
                results.append(None)
        return results


class _MemoryFile:
    def __init__(self, contents: bytes) -> None:
        self._file = os.fdopen(os.memfd_create("code"), "wb")
        self._file.write(contents)
        self._file.flush()
        self.path = f"/proc/{os.getpid()}/fd/{self._file.fileno()}"

    def __enter__(self) -> "_MemoryFile":
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()


def _exchange(process: subprocess.Popen[bytes], call: Call) -> bytes:
    assert process.stdin and process.stdout
    to_guest, from_guest = process.stdin, process.stdout

    def receive(size: int) -> bytes:
        if len(data := from_guest.read(size)) < size:
            raise EOFError
        return data

    header = (int(call.entry.removeprefix("entry")), len(call.offsets), call.frame_bytes, len(call.frames))
    reply = struct.pack(f"<{4 + len(call.offsets)}q", *header, *call.offsets) + call.frames
    while True:
        to_guest.write(reply)
        to_guest.flush()
        number, *arguments = _MESSAGE.unpack(receive(_MESSAGE.size))
        if number == 0:
            return receive(len(call.frames))
        reply = struct.pack("<d", _library_function(number)(*arguments))
