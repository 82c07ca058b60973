"""Writes a finding out: the case, the report, and a reproducer that needs nothing of ours."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from fuzzer.case.case import from_file
from fuzzer.case.replacing import write_new
from fuzzer.check.check import one_input
from fuzzer.targets.blame import OWN_COMPILER
from fuzzer.targets.diagnosis import Diagnosis
from fuzzer.targets.registry import KINDS, kind_of
from fuzzer.targets.trial import Trial
from fuzzer.triage.report import report


def _encoded(d: Diagnosis, reproducer: Mapping[str, str]) -> dict[str, bytes]:
    before, after = (f"{name}.{kind_of(d.target).ir_suffix}" for name in ("before", "after"))
    if d.culprit.component == OWN_COMPILER:
        before, after = "before.hlo", "after.hlo"
    shown = replace(d, culprit=replace(d.culprit, before=reproducer.get(before, d.culprit.before)))
    texts = {
        "case.hlo": d.case.text,
        "report.md": report(shown),
        before: d.culprit.before,
        after: d.culprit.after,
    }
    files = {name: text.encode() for name, text in {**texts, **reproducer}.items()}
    return {name: data for name, data in {**files, "case.npz": d.case.sidecar}.items() if data}


def stored_files(d: Diagnosis) -> dict[str, bytes]:
    """By name, the files that take no work to make."""
    return _encoded(d, {})


def all_files(d: Diagnosis) -> dict[str, bytes]:
    if d.culprit.component == OWN_COMPILER:
        return stored_files(d)
    case, kind = from_file(d.case), kind_of(d.target)
    trial = Trial(case.module, kind.settings_type.of(case.settings or {}), one_input(case))
    return _encoded(d, kind.reproducer(d, trial))


def export(d: Diagnosis, folder: Path, force: bool = False) -> list[Path]:
    """A file that another finding's export would have left counts as in the way too."""
    names = {
        "case.npz",
        "before.hlo",
        "after.hlo",
        *(name for kind in KINDS.values() for name in kind.exported_names),
    }
    files = {folder / name: data for name, data in all_files(d).items()}
    write_new(files, force, (folder / name for name in sorted(names)))
    for path in (path for path, data in files.items() if data.startswith(b"#!")):
        path.chmod(0o755)
    return list(files)
