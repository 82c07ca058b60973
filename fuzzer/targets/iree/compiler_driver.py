"""Inside the sandbox: IREE's compiler. This may run on another Python, and needs only iree-base-compiler."""

import ctypes
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from importlib import metadata
from typing import Any

from iree.compiler import version
from iree.compiler.api import ctypes_dl as api

Enter = Callable[[str, float], None]


class Driver:
    """A request gives None if IREE reports an error, which is then in the log."""

    def describe(self, _: Enter) -> tuple[str, str]:
        """The release, and the commit that it was built from."""
        return metadata.version("iree-base-compiler"), version.REVISIONS["IREE"]

    def start(self, _: Enter, flags: Sequence[str]) -> None:
        """As iree-compile reads them. Many are global to the process, and an unknown one ends it."""
        api._initializeGlobalCL("iree-compile", "--mlir-disable-threading", *flags)
        self._session = api.Session()

    def _parsed(self, stack: ExitStack, text: str) -> Any:
        invocation = stack.enter_context(self._session.invocation())
        invocation.enable_console_diagnostics()
        source = api.Source.wrap_buffer(self._session, text.encode() + b"\0", buffer_name="case.mlir")
        return invocation if invocation.parse_source(source) else None

    @staticmethod
    def _written(write: Callable[[Any], None]) -> bytes:
        output = api.Output.open_membuffer()
        write(output)
        return bytes(output.map_memory())

    def compile(
        self, enter: Enter, text: str, seconds: float, last_phase: str, verify: bool
    ) -> "bytes | None":
        """The bytecode module; or, if it is to stop after `last_phase`, nothing."""
        with ExitStack() as stack:
            enter("parse", seconds)
            if not (invocation := self._parsed(stack, text)):
                return None
            enter("compile", seconds)
            pointer = ctypes.c_void_p(invocation._inv_p)  # for functions that the package does not wrap
            api._dylib.ireeCompilerInvocationSetVerifyIR(pointer, ctypes.c_bool(verify))
            if last_phase:
                api._dylib.ireeCompilerInvocationSetCompileToPhase(pointer, last_phase.encode())
            if not invocation.execute():
                return None
            return b"" if last_phase else self._written(invocation.output_vm_bytecode)

    def transform(self, enter: Enter, text: str, pipeline: str, seconds: float) -> "str | None":
        """The IR after these passes."""
        enter("transform", seconds)
        with ExitStack() as stack:
            if not (
                (invocation := self._parsed(stack, text)) and invocation.execute_text_pass_pipeline(pipeline)
            ):
                return None
            return self._written(invocation.output_ir).decode()


def load() -> Driver:
    return Driver()
