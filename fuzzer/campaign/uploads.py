"""What a stranger's case must be before a worker sees it, and the limits on the work that it gets."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from threading import Semaphore
from typing import BinaryIO, NamedTuple

from compiler.errors import LimitError, UserError
from compiler.hlo import limits, pasted
from compiler.hlo.verifier import require_runnable
from fuzzer.campaign.process import report_progress
from fuzzer.case import arrays, forms
from fuzzer.case.case import Case, CaseFile, case_of, serialize
from fuzzer.check.given_calls import is_unknown_call
from fuzzer.store.models import StoredJob
from fuzzer.store.store import Store
from fuzzer.store.uploads import Sent, SentFile
from fuzzer.targets.diagnosis import PLANTED
from fuzzer.targets.registry import installed_specs, is_portable, kind_of, spec_for
from fuzzer.targets.stablehlo.converter import converter_for
from fuzzer.triage import examine as examining
from fuzzer.triage.failure import StopSignal

UPLOAD_BYTES = 512 << 20  # of a whole request, and of a program's arguments once they are unpacked
PROGRAM_BYTES = limits.TEXT_BYTES
INSTRUCTIONS = 200_000
STEP_SECONDS, JOB_SECONDS = 60, 900
_KEPT_CHARACTERS = 40_000  # of the program, for the job's page
_QUOTED = 60  # characters on each side of an error
_SOURCE = "case"
_readers = Semaphore(2)  # each holds a whole upload in memory


class Attached(NamedTuple):
    name: str  # empty for pasted text
    file: BinaryIO


def offered_targets(store: Store) -> list[str]:
    """Those installed here or hunted by a live daemon. None is a path."""
    daemons = (campaign for campaign in store.live_campaigns() if campaign.command == "daemon")
    hunted = (spec for daemon in daemons for spec in daemon.targets if is_portable(spec))
    return list(dict.fromkeys([*installed_specs(), *hunted]))


def _is_text(data: bytes) -> bool:
    return b"\0" not in data


@contextmanager
def _quoting_errors(data: bytes) -> Iterator[None]:
    """Adds its line to an error that has a position: a text box shows no line numbers."""
    try:
        yield
    except UserError as error:
        if (position := re.match(rf"{_SOURCE}:(\d+):(\d+):", str(error))) and _is_text(data):
            number, column = int(position[1]), int(position[2]) - 1
            lines = pasted.plain(pasted.decode(data, _SOURCE)).split("\n", number)
            start = max(column - _QUOTED, 0)
            quoted = "".join(lines[number - 1 : number])[start : column + _QUOTED].replace("\t", " ")
            if quoted.strip():
                error.args = (f"{error}\n{quoted}\n{' ' * (column - start)}^",)
        raise


def _require_small(case: Case) -> None:
    if case.module.instruction_count > INSTRUCTIONS:
        raise LimitError(f"an upload may have {INSTRUCTIONS:,} instructions; use `fuzz check` for more")
    if sum(shape.bytes for shape in case.module.argument_shapes if shape.is_array) > UPLOAD_BYTES:
        raise LimitError(
            f"an upload's arguments may take {UPLOAD_BYTES >> 20} MiB; use `fuzz check` for more"
        )


def _spec_for(store: Store, case: Case, target: str) -> str:
    spec, offered = spec_for(case, target), offered_targets(store)
    kind_of(case.target).settings_type.of(case.settings or {}).require_safe({})
    if spec not in offered and not (spec.startswith(PLANTED) and is_portable(spec)):
        raise UserError(f"the target must be one of {', '.join(offered)}, or planted:NAME")
    return spec


def _checked_inputs(inputs: Attached, case: Case) -> bytes:
    if not (npz := inputs.file.read()):
        raise UserError("the file of inputs is empty; attach the .npz again, or leave it out")
    arrays.from_npz(npz, case.module.argument_shapes)
    return npz


def _described(attached: Attached, data: bytes) -> SentFile:
    name = attached.name[:200].encode(errors="replace").decode()
    return SentFile(name, len(data), hashlib.sha256(data).hexdigest())


def accept(
    store: Store,
    program: Attached,
    target: str = "",
    inputs: Attached | None = None,
    module: int | None = None,
    once: bool = False,
) -> StoredJob:
    """Queues the case, or raises UserError. It is only read here, never run. A sandbox converts StableHLO."""
    with _readers:
        data = program.file.read(PROGRAM_BYTES + 1)
        with _quoting_errors(data):
            read = forms.read_program(data, _SOURCE, module, converter_for(None))
        case = case_of(read, with_inputs=False)
        _require_small(case)  # before any input is unpacked
        require_runnable(case.module, is_unknown_call)  # the target may know such a call
        spec = _spec_for(store, case, target)
        if inputs:  # they win over the case's own, as on the command line
            file = CaseFile(serialize(case).text, npz := _checked_inputs(inputs, case))
        else:
            file = serialize(case_of(read))
        text = pasted.plain(pasted.decode(data, _SOURCE)) if _is_text(data) else file.text
        sent = Sent(_described(program, data), module, case.module.instruction_count, None, _start_of(text))
        sent = replace(sent, inputs=_described(inputs, npz)) if inputs else sent
        return store.add_upload(spec, file, sent, once)


def _start_of(text: str) -> str:
    return text if len(text) <= _KEPT_CHARACTERS else f"{text[:_KEPT_CHARACTERS]}\n// The rest is not kept."


def examine(upload: examining.Upload, should_stop: StopSignal) -> examining.Examined:
    """The task that a worker runs."""
    return examining.examine(upload, should_stop, report_progress)
