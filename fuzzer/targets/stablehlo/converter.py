"""The converter that readers of users' files are given."""

import atexit
import re
import sys
import threading
from functools import cache, partial
from pathlib import Path

from compiler.errors import InvalidHloError, UnsupportedError, UserError
from fuzzer.case.stablehlo import Conversion, Converter, StableHlo
from fuzzer.targets.crashes import describe_crash
from fuzzer.targets.registry import open_target
from fuzzer.targets.sandbox.client import Reply, Sandbox

_DRIVER = str(Path(__file__).with_name("driver.py"))
_MEMORY = 8 << 30
_POSITION = re.compile(r'(?:loc\()?"-":(\d+):(\d+)\)?: (?:error: )?([^\n]*)')
_one_at_a_time = threading.Lock()  # the server reads uploads in several threads


def _python_for(spec: str | None) -> str:
    """The chosen target's own jaxlib reads the ops of its own release."""
    return open_target(spec).python if spec else sys.executable


def _refusal(reply: Reply, source: str) -> UserError:
    if reply.timed_out:
        return UnsupportedError(f"{source}: jaxlib ran out of time converting it to HLO")
    if reply.status is not None:
        crash = describe_crash(reply.status, reply.log)
        return UnsupportedError(f"{source}: jaxlib crashed converting it to HLO: {crash}")
    # MLIR's parser and verifier find fault with the text; later steps refuse what XLA lacks.
    kind = InvalidHloError if reply.error in ("MLIRError", "ValueError") else UnsupportedError
    if position := _POSITION.search(reply.message):
        return kind(f"{source}:{position[1]}:{position[2]}: {position[3][:300]}")
    return kind(f"{source}: cannot convert it to HLO: {' '.join(reply.message.split())[:400]}")


@cache
def _sandbox(python: str) -> Sandbox:
    """It stays warm, since importing jaxlib takes longer than most conversions."""
    sandbox = Sandbox(_DRIVER, (), _MEMORY, python)
    atexit.register(sandbox.close)
    return sandbox


def _convert(spec: str | None, program: StableHlo) -> Conversion:
    python, seconds = _python_for(spec), 10 + 3e-6 * len(program.data)
    arguments = program.data, program.platform_index, seconds
    try:
        with _one_at_a_time:
            reply = _sandbox(python).call((), "convert", *arguments, seconds=seconds, fresh=True)
    except UserError as error:
        raise UnsupportedError(
            f"{program.source}: reading StableHLO needs jaxlib. Install it with `pip install "
            f"'hlofuzz[xla]'`, or give `--target xla:PYTHON` for a Python that has jax ({error})"
        ) from None
    if reply.failed:
        raise _refusal(reply, program.source)
    hlo, rewritten = reply.value
    return Conversion(hlo, rewritten or program.data.decode())


def converter_for(spec: str | None) -> Converter:
    """Converts with the jaxlib of the target `spec`, or else with this environment's."""
    return partial(_convert, spec)
