"""Loads object files into this process and runs them."""

import ctypes
import itertools
import mmap
from collections.abc import Sequence
from typing import Any

import llvmlite.binding as llvm

from compiler.toolchain.llvm import BadIrError
from compiler.toolchain.options import Call


class Jit:
    def __init__(self, helpers: bytes) -> None:
        ctypes.CDLL("libm.so.6", ctypes.RTLD_GLOBAL)
        self._engine = llvm.create_lljit_compiler(suppress_errors=True)
        self._names = (f"code{number}" for number in itertools.count())
        self._helpers = llvm.JITLibraryBuilder().add_object_img(helpers).link(self._engine, "helpers")

    def load(self, code: bytes, entries: Sequence[str]) -> Any:
        """Every symbol is resolved here, before anything runs."""
        builder = llvm.JITLibraryBuilder().add_object_img(code)
        builder.add_jit_library("helpers").add_current_process()
        for entry in entries:
            builder.export_symbol(entry)
        try:
            return builder.link(self._engine, next(self._names))
        except RuntimeError as error:
            raise BadIrError(f"the code cannot be linked: {error}") from None

    @staticmethod
    def run(library: Any, call: Call) -> bytes:
        function = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(call.offsets))(library[call.entry])
        # Its own pages, so that a stray write is more likely to fault than to hit this process.
        with mmap.mmap(-1, len(call.frames)) as memory:
            memory.write(call.frames)
            start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
            for frame in range(start, start + len(call.frames), call.frame_bytes):
                function(*[frame + offset for offset in call.offsets])
            return memory[:]
