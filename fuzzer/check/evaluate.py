"""One run of a case, with no judgement."""

import glob
import io
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from compiler.errors import UnsupportedError
from compiler.hlo.types import Array
from compiler.hlo.verifier import require_runnable
from compiler.interpreter import interpret
from fuzzer.case import arrays
from fuzzer.case.case import Case
from fuzzer.case.replacing import write_new
from fuzzer.check.check import one_input
from fuzzer.check.given_calls import is_unknown_call
from fuzzer.targets.registry import settings_of
from fuzzer.targets.settings import Values
from fuzzer.targets.target import Target
from fuzzer.targets.trial import Ending, Outcome, Trial

_PATIENCE = 10
_MARK = b"written by fuzz eval"  # the comment of the archive


def evaluate(
    case: Case, target: Target | None, pins: Values, seed: int | None = None
) -> tuple[list[Array], Outcome]:
    """The inputs and what came of them, without a batch axis. With no target, from the reference."""
    require_runnable(case.module, is_unknown_call)  # the target may know it
    inputs = one_input(case.reseeded(seed))
    if target is None:
        return inputs.row(0), Outcome(Ending.RAN, interpret(case.module, inputs.row(0)))
    settings = settings_of(target, case, pins)
    (outcome,) = target.run([Trial(case.module, settings, inputs)], patience=_PATIENCE)
    if outcome.ending in (Ending.REFUSED, Ending.UNRELIABLE):
        raise UnsupportedError(outcome.detail)
    return inputs.row(0), Outcome(outcome.ending, [x[0, ...] for x in outcome.results], outcome.detail)


def _is_earlier_output(path: Path) -> bool:
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return archive.comment == _MARK
    return False


def save_results(
    path: Path, arguments: Sequence[Array], results: Sequence[Array], inputs_file: Path | None, force: bool
) -> None:
    """Saves the inputs too. An earlier run's file is replaced, unless it is now a program's inputs."""
    named = {f"arg{k}": x for k, x in enumerate(arguments)} | {f"out{k}": x for k, x in enumerate(results)}
    buffer = io.BytesIO(arrays.to_npz(named))
    with zipfile.ZipFile(buffer, "a") as archive:
        archive.comment = _MARK
    is_beside_program = any(
        other != path for other in path.parent.glob(f"{glob.escape(path.stem)}.*") if other.stem == path.stem
    )
    is_input = is_beside_program or (inputs_file is not None and inputs_file.resolve() == path.resolve())
    write_new({path: buffer.getvalue()}, force or (_is_earlier_output(path) and not is_input))
