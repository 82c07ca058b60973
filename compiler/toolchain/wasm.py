"""Runs linked WebAssembly in wasmtime."""

import os
import signal
from collections.abc import Sequence
from functools import cache
from typing import Any

import wasmtime

from compiler.toolchain import guest
from compiler.toolchain.llvm import BadIrError, ToolCrashError
from compiler.toolchain.options import Call

_PAGE = 1 << 16
_NUMBERS = {name: number for number, (name, _, _) in enumerate(guest.LIBRARY, 1)}
# Calls an entry on each frame, since a call from Python costs more than most programs do.
_EACH_FRAME = """(module
  (import "" "entry" (func $entry (param {types})))
  (import "" "memory" (memory 0))
  (func (export "run") (param $offsets i32) (param $frame i32) (param $stride i32) (param $end i32)
    (loop $next
      (call $entry {pointers})
      (br_if $next (i32.ne (local.tee $frame (i32.add (local.get $frame) (local.get $stride)))
                           (local.get $end))))))"""


@cache
def _engine() -> wasmtime.Engine:
    config = wasmtime.Config()
    config.parallel_compilation = False
    config.cranelift_opt_level = "none"  # the less wasmtime does, the less it can get wrong
    return wasmtime.Engine(config)


@cache
def _each_frame(arity: int) -> wasmtime.Module:
    pointers = (
        f"(i32.add (local.get $frame) (i32.load offset={4 * k} (local.get $offsets)))" for k in range(arity)
    )
    return wasmtime.Module(_engine(), _EACH_FRAME.format(types="i32 " * arity, pointers=" ".join(pointers)))


def _call(store: wasmtime.Store, exports: Any, call: Call) -> bytes:
    """The offsets and then the frames go in new pages, beyond which any access traps."""
    memory, table = exports["memory"], b"".join(offset.to_bytes(4, "little") for offset in call.offsets)
    contents = table.ljust(-(-len(table) // 64) * 64, b"\0") + call.frames
    start = memory.grow(store, -(-len(contents) // _PAGE)) * _PAGE
    memory.write(store, contents, start)
    end = start + len(contents)
    looping: Any = wasmtime.Instance(store, _each_frame(len(call.offsets)), [exports[call.entry], memory])
    looping.exports(store)["run"](store, start, end - len(call.frames), call.frame_bytes, end)
    return bytes(memory.read(store, end - len(call.frames), end))


def run(image: bytes, calls: Sequence[Call]) -> list[bytes | None]:
    """Of several calls, one that traps gives None."""
    store, results = wasmtime.Store(_engine()), list[bytes | None]()
    try:
        module = wasmtime.Module(_engine(), image)
    except wasmtime.WasmtimeError as error:  # the back end wrote something that does not validate
        os.write(2, f"LLVM ERROR: invalid WebAssembly: {str(error).splitlines()[-1].strip()}\n".encode())
        raise ToolCrashError(1, "wasmtime") from None
    imports: list[Any] = []
    for wanted in module.imports:
        if wanted.name not in _NUMBERS or not isinstance(type_ := wanted.type, wasmtime.FuncType):
            raise BadIrError(f"the code cannot be linked: it imports {wanted.name}")
        imports.append(wasmtime.Func(store, type_, guest.host_function(_NUMBERS[wanted.name])))
    exports = wasmtime.Instance(store, module, imports).exports(store)
    for call in calls:
        try:
            results.append(_call(store, exports, call))
        except wasmtime.Trap as trap:
            if len(calls) == 1:
                os.write(2, f"{trap.message}\n".encode())
                raise ToolCrashError(-signal.SIGTRAP, "wasmtime") from None
            results.append(None)
    return results
