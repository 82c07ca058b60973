"""What every LLVM build is driven through."""

from typing import Any, Protocol

from compiler.toolchain.options import LlvmOptions

Handle = Any  # a module, in whatever form the build holds it


class BadIrError(Exception):
    """LLVM would not read the IR, or the code calls a function that we lack. Not LLVM's fault."""


class ToolCrashError(Exception):
    """A program that we started was killed, or gave up."""

    def __init__(self, status: int, output: str) -> None:
        super().__init__(status, output)
        self.status, self.output = status, output


class Llvm(Protocol):
    def set_flags(self, flags: tuple[str, ...]) -> None:
        """For a build inside this process, flags last as long as the process does."""

    def print_flags(self) -> None:
        """List every flag on standard output. This may end the process."""

    def parse(self, ir: str, options: LlvmOptions) -> Handle: ...

    def optimize(self, module: Handle, options: LlvmOptions) -> Handle:
        """As `opt` does, this aborts if a pass leaves invalid IR."""

    def text(self, module: Handle) -> str: ...

    def emit(self, module: Handle, options: LlvmOptions, assembly: bool = False) -> bytes:
        """An object file or assembly. This uses the module up."""
