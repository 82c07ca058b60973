"""What a worker does besides hunting and reducing. Like `work`, each takes and gives only plain data."""

import hashlib
import io
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

from compiler.errors import UserError
from compiler.toolchain import installs
from fuzzer.campaign.plan import Quarry
from fuzzer.campaign.work import Failure, StopSignal, never
from fuzzer.case.case import Case, CaseFile, from_file, serialize
from fuzzer.check.check import Verdict, check_each
from fuzzer.check.search import search
from fuzzer.targets.llvm.target import LlvmTarget
from fuzzer.targets.registry import create_target, installed_specs, open_target
from fuzzer.targets.settings import describe
from fuzzer.targets.target import Target
from fuzzer.triage.diagnosis import Diagnosis, recheck
from fuzzer.triage.triage import Triage, TriageDone, triage

_FLAKY_TRIES = 20
_ARTIFACT_BYTES = 8 << 20


@lru_cache(maxsize=32)
def _digest(path: Path, _size: int, _modified: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:8]


def build_of(target: Target) -> str:
    """The version; with a hash of an LLVM folder's programs, since a rebuild leaves its version as it is."""
    if not (isinstance(target, LlvmTarget) and target.install.folder):
        return target.version
    paths = [Path(target.install.folder, "bin", tool) for tool in ("opt", "llc")]
    paths += [Path(target.install.library)] if target.install.library else []
    return " ".join([target.version, *(_digest(p, p.stat().st_size, p.stat().st_mtime_ns) for p in paths)])


def probe(spec: str, _: StopSignal = never) -> str:
    """The build that is on disk now, which need not be the one that this process has loaded."""
    installs.inspect.cache_clear()
    with closing(create_target(spec)) as target:
        return build_of(target)


@dataclass(frozen=True)
class Subject:
    """A finding, and the target to try it on."""

    spec: str
    diagnosis: Diagnosis


@dataclass(frozen=True)
class Retested:
    spec: str
    target: str
    version: str
    build: str
    verdict: Verdict
    detail: str


def _retest_on(target: Target, d: Diagnosis) -> Retested:
    case, (failed, runs) = from_file(d.case), d.repeats
    for _ in range(1 if failed == runs else _FLAKY_TRIES):
        if (result := recheck(target, case)).verdict.is_failure:
            break
    verdict, detail, how = result.verdict, result.describe(), target.how_it_ran(result.trial.settings)
    if verdict.exit_status == 0 and how and how not in d.culprit.evidence:
        verdict, detail = Verdict.INCONCLUSIVE, f"It passes, but did not run as it did when it failed. {how}"
    return Retested(target.spec, target.name, target.version, build_of(target), verdict, detail)


def retest(subject: Subject, _: StopSignal = never) -> Retested:
    return _retest_on(open_target(subject.spec), subject.diagnosis)


@dataclass(frozen=True)
class Upload:
    spec: str
    case: CaseFile


@dataclass(frozen=True)
class Examined:
    verdict: Verdict
    detail: str
    failure: Failure | None = None
    triage: TriageDone | None = None
    reduced: str | None = None  # with its inputs inside


def examine(upload: Upload, should_stop: StopSignal = never) -> Examined:
    """What `fuzz reduce` does with a file."""
    target, case = open_target(upload.spec), from_file(upload.case)
    summary = search(target, case, {})
    worst = summary.worst
    if not worst.verdict.is_failure:
        tried = f"{len(summary.results)} checks on {target.name} {target.version} found no failure."
        return Examined(worst.verdict, f"{tried}\n{worst.describe()}".strip())
    file = serialize(worst.case(target, case.seed))
    failure = Failure(Quarry(upload.spec), worst.verdict, file, worst.describe(), worst.repeats, worst.ours)
    done = triage(Triage(failure), should_stop)
    if (d := done.diagnosis) is None:
        return Examined(Verdict.INCONCLUSIVE, f"A {worst.verdict} did not repeat.")
    detail = (
        f"Reduced to {d.instructions} instructions from {case.module.instruction_count}, in {d.tests} tests."
    )
    return Examined(d.verdict, detail, failure, done, serialize(from_file(d.case), inline=True).text)


@dataclass(frozen=True)
class Study:
    """What is worth learning once for a finding, and too dear to learn of every failure."""

    passes: Sequence[tuple[str, str]] = ()  # each HLO pass, and what the replay knows after it
    change: str = ""
    settings: Sequence[tuple[str, Verdict]] = ()
    problems: Sequence[str] = ()


@dataclass(frozen=True)
class Studied:
    study: Study
    files: Mapping[str, bytes]
    versions: Sequence[Retested]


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
    for result in check_each(target, case.module, case.inputs, target.matrix(machine)):
        yield describe(target.record(result.trial.settings)), result.verdict
        if result.verdict is Verdict.TIMEOUT:
            return


def study(subject: Subject, _: StopSignal = never) -> Studied:
    from fuzzer.triage import recording, traces
    from fuzzer.triage.export import export

    target, d = open_target(subject.spec), subject.diagnosis
    case, files, versions = from_file(d.case), dict[str, bytes](), []
    problems: list[str] = []
    passes, change, settings = [], None, []
    with _optional("reproducer", problems), TemporaryDirectory(prefix="hlofuzz-") as folder:
        files |= {path.name: path.read_bytes() for path in export(d, Path(folder))}
    with _optional("replay", problems):
        # The case is our own record, so its flags need not be listed ones.
        pins = {name: value for name, value in d.settings.items() if name in ("flags", "passes")}
        recorded = recording.record(target, case, pins)
        change = recorded.first_change()
        passes = recorded.states(change)
        files["traces.zip"] = zipped(traces.trace_files(recorded.stages, recorded.inputs.row(0)))
    with _optional("sweep of settings", problems):
        settings = list(_sweep(target, case))
    for spec in installed_specs() if d.verdict is not Verdict.TIMEOUT else ():
        if spec != target.name and spec.partition(":")[0] == target.name.partition(":")[0]:
            with _optional(f"verdict on {spec}", problems), closing(create_target(spec)) as other:
                versions.append(_retest_on(other, d))
    problems += [
        f"No {name}: it is too large to keep" for name in files if len(files[name]) > _ARTIFACT_BYTES
    ]
    kept = {name: data for name, data in files.items() if len(data) <= _ARTIFACT_BYTES}
    return Studied(Study(passes, change.describe() if change else "", settings, problems), kept, versions)
