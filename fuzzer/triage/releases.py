"""Which releases of a compiler have a bug, and whether its reproducer tells them apart."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from compiler.errors import UserError
from fuzzer.targets.diagnosis import Diagnosis
from fuzzer.targets.registry import create_target, installed_specs, kind_of
from fuzzer.targets.result import Verdict
from fuzzer.targets.target import Target
from fuzzer.triage.retest import retest_on

_SECONDS = 300  # by the clock, for one run of a reproducer
BUG_IS_THERE, BUG_IS_GONE, CANNOT_TELL = 1, 0, 125  # a reproducer's exit statuses


@dataclass(frozen=True)
class Release:
    """What one release does with a case."""

    target: str
    version: str
    verdict: Verdict
    reproducer: int | None = None  # its exit status, if it was run

    @property
    def misses_the_bug(self) -> bool:
        """Whether the reproducer was run, and does not fail though the case does."""
        return self.verdict.is_failure and self.reproducer not in (None, BUG_IS_THERE)


def make_runnable(folder: Path, files: Mapping[str, bytes]) -> None:
    for name in (name for name, data in files.items() if data.startswith(b"#!")):
        (folder / name).chmod(0o755)


def _run_reproducer(command: Sequence[str], files: Mapping[str, bytes]) -> int:
    """In a folder of its own, and without our packages on the path, as a maintainer would."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    quiet = subprocess.DEVNULL
    with tempfile.TemporaryDirectory(prefix="hlofuzz-") as folder:
        for name, data in files.items():
            Path(folder, name).write_bytes(data)
        make_runnable(Path(folder), files)
        with subprocess.Popen(
            command, cwd=folder, env=environment, stdin=quiet, stdout=quiet, stderr=quiet, process_group=0
        ) as process:
            try:
                return process.wait(_SECONDS)
            except subprocess.TimeoutExpired:
                return CANNOT_TELL
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)


def releases_to_try(d: Diagnosis, specs: Sequence[str]) -> Iterator[Target]:
    """Of `specs` and the installed releases of the same compiler, one for each version that works here.

    None for a hang, since making sure of that takes ten times the limit on each release.
    """
    versions = set()
    for spec in dict.fromkeys([*specs, *installed_specs()]) if d.verdict is not Verdict.TIMEOUT else ():
        if kind_of(spec) is kind_of(d.target):
            with suppress(UserError), closing(create_target(spec)) as target:
                if target.version not in versions:
                    versions.add(target.version)
                    yield target


def try_releases(d: Diagnosis, files: Mapping[str, bytes], targets: Iterable[Target]) -> list[Release]:
    """Runs the case and its reproducer on each."""
    found = {d.version: Release(d.target, d.version, d.verdict)}
    for target in targets:
        try:
            verdict = d.verdict if target.version == d.version else retest_on(target, d).verdict
        except UserError:
            verdict = Verdict.UNSUPPORTED
        command = target.reproducer_command() if verdict is not Verdict.UNSUPPORTED and files else []
        status = _run_reproducer(command, files) if command else None
        found[target.version] = Release(target.name, target.version, verdict, status)
    return list(found.values())
