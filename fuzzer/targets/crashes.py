"""One line that says how a compiler died, from its exit status and its log."""

import ctypes
import re
import signal
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import PurePath

import numpy as np

from fuzzer.targets.sandbox import server

_TELLING = re.compile(
    r"^(?:.*?: )?(?:[^\n]*: )?(Assertion [`'].*|LLVM ERROR: .*|UNREACHABLE executed.*|broken promise: .*)$"
    r"|^F\d+ [^\n]*? (\S+:\d+\] .*)$",
    re.M,
)
_FRAME = re.compile(r"^([^(\n]+)\((\w*)\+(0x[0-9a-f]+)\)", re.M)
_PLUMBING_FILES = ("libc.so", "libffi", "_ctypes", "python", "libpython", "libstdc++", "libgcc")
_PLUMBING_NAMES = ("std::", "absl::", "__", "operator_", "SignalHandler", "llvm::sys::")
_ELF64_SYMBOL = np.dtype([("name and kind", "u8"), ("start", "u8"), ("size", "u8")])


@lru_cache(maxsize=1024)
def _symbol_at(path: str, offset: int) -> str:
    """glibc names only what a library exports. The rest is in its symbol table, unless that was stripped."""
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile
    from elftools.elf.sections import SymbolTableSection

    with suppress(OSError, ELFError), open(path, "rb") as file:  # an upgrade may have replaced it
        if isinstance(table := ELFFile(file).get_section_by_name(".symtab"), SymbolTableSection):
            symbols = np.frombuffer(table.data(), _ELF64_SYMBOL)
            # A call that never returns may be its function's last instruction.
            around = (symbols["start"] < offset) & (offset <= symbols["start"] + symbols["size"])
            return table.get_symbol(int(around.argmax())).name  # the first has no name
    return ""


def _bare_name(symbol: str) -> str:
    """Demangled, without its parameters, template arguments or return type."""
    demangle = ctypes.CDLL("libstdc++.so.6").__cxa_demangle
    demangle.restype = ctypes.c_void_p
    if not (text := demangle(symbol.encode(), None, None, None)):
        return symbol
    name, removed = ctypes.string_at(text).decode().replace("(anonymous namespace)::", ""), 1
    ctypes.CDLL(None).free(ctypes.c_void_p(text))
    while removed:
        name, removed = re.subn(r"<[^<>]*>|\([^()]*\)(?: const| &+)*| \[clone [^]]*\]", "", name)
    return name.replace("operator ", "operator_").rpartition(" ")[2]


def _top_frames(log: str) -> str:
    frames = _FRAME.findall(log.rpartition(server.FRAMES)[2]) if server.FRAMES in log else []
    names = (
        _bare_name(symbol or _symbol_at(path, int(offset, 16))) or f"{file}+{offset}"
        for path, symbol, offset in frames
        if not (file := PurePath(path).name).startswith(_PLUMBING_FILES)
    )
    return " < ".join(islice((name for name in names if not name.startswith(_PLUMBING_NAMES)), 3))


def describe_crash(status: int, log: str) -> str:
    if telling := _TELLING.search(log):
        return (telling[1] or telling[2])[:400]
    detail = signal.Signals(-status).name if -32 < status < 0 else f"exit status {status}"
    detail = "SIGSEGV" if status == -signal.SIGALRM else detail  # see server._print_frames
    if frames := _top_frames(log):
        thrown = re.search(r"terminate called after throwing an instance of '(.*)'", log)
        detail += f" in {frames}" + (f", after throwing {thrown[1]}" if thrown else "")
    return detail
