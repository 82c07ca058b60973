"""What is worth learning once for a finding, and costs too much to learn for every failure."""

import io
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from compiler.errors import UserError
from fuzzer.case.case import Case, from_file
from fuzzer.check.check import stored_trial
from fuzzer.check.sweep import check_each
from fuzzer.targets.registry import open_target
from fuzzer.targets.result import Verdict
from fuzzer.targets.settings import describe
from fuzzer.targets.target import Target
from fuzzer.triage import export, recording
from fuzzer.triage.failure import StopSignal, never
from fuzzer.triage.releases import Release
from fuzzer.triage.retest import FindingTask

_ARTIFACT_BYTES = 8 << 20


@dataclass(frozen=True)
class Study:
    passes: Sequence[tuple[str, str]] = ()  # each HLO pass, and what the replay knows after it
    change: str = ""
    settings: Sequence[tuple[str, Verdict]] = ()
    problems: Sequence[str] = ()


@dataclass(frozen=True)
class Studied:
    study: Study
    files: Mapping[str, bytes]
    versions: Sequence[Release]


def zipped(files: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if data.startswith(b"#!") else 0o100644) << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


@contextmanager
def _optional(part: str, problems: list[str]) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        problems.append(f"No {part}: {error}")


def _sweep(target: Target, case: Case) -> Iterator[tuple[str, Verdict]]:
    machine = {name: value for name, value in (case.settings or {}).items() if name == "arch"}
    for result in check_each(target, case.module, case.inputs, target.matrix_for(case.module, machine)):
        yield describe(result.trial.settings.record()), result.verdict
        if result.verdict is Verdict.TIMEOUT:
            return


def study(task: FindingTask, _: StopSignal = never) -> Studied:
    from fuzzer.triage import traces  # protobuf is slow to import

    target, d = open_target(task.spec), task.diagnosis
    case, files, versions = from_file(d.case), dict[str, bytes](), list[Release]()
    problems: list[str] = []
    passes, change, settings = [], "", []
    with _optional("reproducer", problems):
        handover = export.prepare(d, [task.spec])
        files, versions = dict(handover.files), list(handover.releases[1:])
        problems += [export.MISSES_THE_BUG] * handover.has_failed_its_test
    with _optional("replay", problems):
        recorded = recording.record(target, stored_trial(target, case))
        passes, change = recorded.states(), recorded.replayed.describe() if recorded.replayed.change else ""
        files["traces.zip"] = zipped(traces.trace_files(recorded.stages, recorded.inputs.row(0)))
    with _optional("sweep of settings", problems):
        settings = list(_sweep(target, case))
    problems += [
        f"No {name}: it is too large to keep" for name in files if len(files[name]) > _ARTIFACT_BYTES
    ]
    kept = {name: data for name, data in files.items() if len(data) <= _ARTIFACT_BYTES}
    return Studied(Study(passes, change, settings, problems), kept, versions)
