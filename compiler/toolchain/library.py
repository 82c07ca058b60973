"""Another LLVM build, through its libLLVM."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from compiler.toolchain.archs import BACK_ENDS
from compiler.toolchain.libllvm import LibLlvm, RefusedError
from compiler.toolchain.llvm import BadIrError, Handle
from compiler.toolchain.options import LlvmOptions, for_target


@contextmanager
def _refusal_is_ours() -> Iterator[None]:
    try:
        yield
    except RefusedError as error:
        raise BadIrError(str(error)) from None


class Library:
    def __init__(self, path: str, release: int) -> None:
        self._release, self._llvm = release, LibLlvm(path, BACK_ENDS)
        self._machine = cache(self._llvm.machine)

    def _machine_for(self, options: LlvmOptions) -> Any:
        return self._machine(options.triple, options.cpu, options.all_features, options.opt)

    def set_flags(self, flags: tuple[str, ...]) -> None:
        self._llvm.set_flags(list(flags))

    def print_flags(self) -> None:
        self.set_flags(("-help-hidden",))

    @_refusal_is_ours()
    def parse(self, ir: str, options: LlvmOptions) -> Handle:
        return self._llvm.parse(for_target(ir, options, self._llvm.data_layout(self._machine_for(options))))

    @_refusal_is_ours()
    def optimize(self, module: Handle, options: LlvmOptions) -> Handle:
        self._llvm.optimize(module, options.pipeline(self._release), self._machine_for(options))
        return module

    def text(self, module: Handle) -> str:
        return self._llvm.text(module)

    @_refusal_is_ours()
    def emit(self, module: Handle, options: LlvmOptions, assembly: bool = False) -> bytes:
        return self._llvm.emit(module, self._machine_for(options), assembly)
