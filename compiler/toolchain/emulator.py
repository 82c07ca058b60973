"""Links an object file with the guest program, and runs it under qemu-user or in wasmtime."""

import os
import socket
import struct
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from compiler.toolchain import cpus, guest
from compiler.toolchain.archs import Arch
from compiler.toolchain.bundled import Bundled
from compiler.toolchain.llvm import BadIrError, ToolCrashError
from compiler.toolchain.memory_file import memory_file
from compiler.toolchain.options import Call, LlvmOptions
from compiler.toolchain.tools import run_tool, start_tool

USUAL_ARITY = 32
_WASM_FLAGS: tuple[str, ...] = ("-flavor", "wasm", "--no-entry", "--stack-first", "-z", "stack-size=8388608")
# What is undefined is imported. A call with the wrong signature would be only a warning, and trap.
_WASM_FLAGS += ("--allow-undefined", "--fatal-warnings")


def guest_objects(options: LlvmOptions, arity: int, helpers_ir: str) -> dict[str, list[bytes]]:
    """What the code is linked with, by float ABI. The bundled LLVM must have no flags set."""
    arch, plain = options.machine, options.unoptimized()
    builds = {abi: Bundled(abi) for abi in arch.float_abis or [""]}
    return {
        abi: [build.emit(build.parse(ir, plain), plain) for ir in (guest.guest_ir(arch, arity), helpers_ir)]
        for abi, build in builds.items()
    }


def qemu_cpu(options: LlvmOptions) -> str:
    arch, bits = options.machine, options.vector_bits or 128
    zfh = "Zfh" if () < cpus.qemu_version(arch.name) < (8, 1) else "zfh"
    return (arch.baseline(options.cpu).own_qemu_cpu or arch.qemu_cpu).format(
        bits=bits, bytes=bits // 8, zfh=zfh
    )


def linker_flags(arch: Arch, entries: Sequence[str]) -> list[str]:
    if arch.system_calls:
        return ["-static", "-e", "_start"]
    return [*_WASM_FLAGS, *(f"--export={entry}" for entry in entries)]


@dataclass(frozen=True)
class Emulator:
    """All that running one CPU's code takes. It is worked out once, since sandboxes are short-lived."""

    arch: Arch
    linker: str
    command: Sequence[str]  # qemu's
    objects: Mapping[str, Sequence[bytes]]  # from `guest_objects`

    @staticmethod
    def of(options: LlvmOptions, objects: Mapping[str, Sequence[bytes]]) -> "Emulator":
        command = [str(cpus.emulator(options.arch)), "-cpu", qemu_cpu(options)]
        return Emulator(options.machine, str(cpus.linker()), command, objects)

    def link(self, code: bytes, entries: Sequence[str]) -> bytes:
        # A release's default float ABI shows in the object's header, and the guest must share it.
        abi = self.arch.float_abis[bool(code[48] & 0x6)] if self.arch.float_abis else ""
        with ExitStack() as stack:
            paths = [stack.enter_context(_MemoryFile(part)).path for part in (*self.objects[abi], code)]
            try:
                return run_tool(
                    [self.linker, *linker_flags(self.arch, entries), "--threads=1", "-o", "-", *paths]
                )
            except ToolCrashError:
                raise BadIrError("the code cannot be linked") from None

    def run(self, image: bytes, calls: Sequence[Call]) -> list[bytes | None]:
        """Of several calls, one that ends the emulator gives None, and the rest go to a new one."""
        if self.arch.system_calls is None:
            from compiler.toolchain import wasm  # wasmtime is optional

            return wasm.run(image, calls)
        results, order = list[bytes | None](), "<" if self.arch.byte_order == "little" else ">"
        with _MemoryFile(image) as program:
            while len(results) < len(calls):
                ours, theirs = socket.socketpair()
                with theirs:
                    process = start_tool([*self.command, program.path], theirs.fileno(), subprocess.DEVNULL)
                with suppress(ConnectionError, EOFError), process, ours:
                    for call in calls[len(results) :]:
                        results.append(_exchange(ours, call, order))
                    break
                if len(calls) == 1:
                    raise ToolCrashError(process.wait(), "qemu")
                results.append(None)
        return results


class _MemoryFile:
    """A file that has no name, and so cannot be left behind."""

    def __init__(self, contents: bytes) -> None:
        self._file = os.fdopen(memory_file("code"), "wb")
        self._file.write(contents)
        self._file.flush()
        self.path = f"/proc/{os.getpid()}/fd/{self._file.fileno()}"

    def __enter__(self) -> "_MemoryFile":
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()


def _exchange(connection: socket.socket, call: Call, order: str) -> bytes:
    def receive(size: int) -> bytes:
        if len(data := connection.recv(size, socket.MSG_WAITALL)) < size:
            raise EOFError
        return data

    header = (int(call.entry.removeprefix("entry")), len(call.offsets), call.frame_bytes, len(call.frames))
    reply = struct.pack(f"{order}{4 + len(call.offsets)}q", *header, *call.offsets) + call.frames
    while True:
        connection.sendall(reply)
        number, *arguments = struct.unpack(f"{order}qddd", receive(32))
        if number == 0:
            return receive(len(call.frames))
        if not 0 < number <= len(guest.LIBRARY):  # wild code has written over the message
            raise EOFError
        reply = struct.pack(f"{order}d", guest.host_function(number)(*arguments))
