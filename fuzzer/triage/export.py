"""Writes a finding out: the case, the report, and a tested reproducer that needs nothing of ours."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fuzzer.case.case import from_file
from fuzzer.case.replacing import write_new
from fuzzer.check.check import one_input
from fuzzer.targets.blame import OWN_COMPILER
from fuzzer.targets.diagnosis import Diagnosis
from fuzzer.targets.registry import KINDS, kind_of
from fuzzer.targets.target import Target
from fuzzer.targets.trial import Trial
from fuzzer.triage.releases import Release, make_runnable, releases_to_try, try_releases
from fuzzer.triage.report import report

MISSES_THE_BUG = "The reproducer misses the bug on the release that has it. `fuzz check case.hlo` shows it."


@dataclass(frozen=True)
class Handover:
    """All that a maintainer is given."""

    files: Mapping[str, bytes]
    releases: Sequence[Release]  # the first is the one that the bug was found in

    @property
    def has_failed_its_test(self) -> bool:
        """Whether the reproducer misses the bug on the release that is known to have it."""
        return self.releases[0].misses_the_bug


def _encoded(d: Diagnosis, reproducer: Mapping[str, str], releases: Sequence[Release]) -> dict[str, bytes]:
    suffix = "hlo" if d.culprit.component == OWN_COMPILER else kind_of(d.target).ir_suffix
    before, after = f"before.{suffix}", "after.s" if d.culprit.back_end else f"after.{suffix}"
    texts = {before: d.culprit.before, after: d.culprit.after, **reproducer}
    shown = replace(d.culprit, before=texts[before], after=texts[after])
    texts = {"case.hlo": d.case.text, "report.md": report(replace(d, culprit=shown), releases), **texts}
    files = {name: text.encode() for name, text in texts.items()}
    return {name: data for name, data in {**files, "case.npz": d.case.sidecar}.items() if data}


def stored_files(d: Diagnosis) -> dict[str, bytes]:
    """By name, the files that take no work to make."""
    return _encoded(d, {}, ())


def prepare(d: Diagnosis, specs: Sequence[str] = ()) -> Handover:
    """Makes the reproducer, and tries it on `specs` and on the installed releases."""
    return tested_on(releases_to_try(d, specs), d)


def tested_on(targets: Iterable[Target], d: Diagnosis) -> Handover:
    if d.culprit.component == OWN_COMPILER:
        return Handover(stored_files(d), [Release(d.target, d.version, d.verdict)])
    case, kind = from_file(d.case), kind_of(d.target)
    trial = Trial(case.module, kind.settings_type.of(case.settings or {}), one_input(case))
    reproducer = kind.reproducer(d, trial)
    releases = try_releases(d, _encoded(d, reproducer, ()) if reproducer else {}, targets)
    return Handover(_encoded(d, reproducer, releases), releases)


def export(d: Diagnosis, folder: Path, force: bool = False, specs: Sequence[str] = ()) -> Handover:
    """A file that another finding's export would have left counts as in the way too."""
    names = {
        "case.npz",
        "before.hlo",
        "after.hlo",
        *(name for kind in KINDS.values() for name in kind.exported_names),
    }
    handover = prepare(d, specs)
    files = {folder / name: data for name, data in handover.files.items()}
    write_new(files, force, (folder / name for name in sorted(names)))
    make_runnable(folder, handover.files)
    return handover
