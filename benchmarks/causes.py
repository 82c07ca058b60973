"""One finding a cause, and known bugs named: python -m benchmarks.causes [--part PART] [--keep DIR]

failures.zip holds unreduced failures, and failures.json the cause of each, which is model-labelled from
its reduced case. They are filed in shuffled order: first each by its reduction, as `fuzz add` does, and then
as a hunt does once triage has had its share, where a failure that a finding explains is not reduced.
"""

import argparse
import json
import tempfile
import zipfile
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

from fuzzer.case.case import load_case
from fuzzer.check.check import check, confirm, stored_trial
from fuzzer.check.stats import Stats, charged
from fuzzer.store.codec import decode, encode
from fuzzer.store.filing import file_diagnosis
from fuzzer.store.store import Store
from fuzzer.targets.diagnosis import Diagnosis
from fuzzer.targets.registry import close_targets, installed_specs, open_target
from fuzzer.targets.result import Result, Verdict
from fuzzer.targets.target import Target
from fuzzer.triage.catalogue import catalogue
from fuzzer.triage.diagnose import Effort, diagnose, diagnosis_from
from fuzzer.triage.failure import TargetConfig
from fuzzer.triage.grouping import signed_again
from fuzzer.triage.recognition import repeated_cause
from fuzzer.triage.tasks import from_catalogue

HERE = Path(__file__).parent
_ORDERS = 5


@dataclass(frozen=True)
class Labelled:
    path: Path
    cause: str  # its name in the catalogue, if it is there
    target: Target

    def failure(self) -> Result:
        return check(self.target, stored_trial(self.target, load_case(self.path)))


def _diagnosis(each: Labelled, keep: Path) -> Diagnosis | None:
    """A reduction that was kept is signed again. A crash that names its site needs no reduction."""
    if (kept := keep / f"{each.path.stem}.json").exists():
        d = decode(Diagnosis, kept.read_text())
        return replace(d, cause=signed_again(d, d.cause.verdict is Verdict.WRONG))
    failure = each.failure()
    if not failure.verdict.is_failure or not (failure := confirm(each.target, failure)).verdict.is_failure:
        return None
    d = diagnosis_from(each.target, failure, each.target.blame(failure))
    if not d.cause.is_site_enough:
        d = diagnose(TargetConfig(each.target.spec), failure, None, Effort(90), d.culprit)
    kept.write_text(encode(d))
    return d


def _score(title: str, filed: Sequence[tuple[Labelled, int]], store: Store) -> None:
    """A cause is hidden if it is the first of no finding."""
    members = defaultdict(list)
    for each, finding in filed:
        members[finding].append(each.cause)
    causes, shown = {each.cause for each, _ in filed}, Counter(first for first, *_ in members.values())
    known = {finding.id: finding.known for finding in store.findings()}
    listed = [(each.cause, known[finding]) for each, finding in filed if each.cause in catalogue()]
    misnamed = [each.cause for each, finding in filed if known[finding] not in (None, each.cause)]
    print(
        f"{title}: {len(filed)} failures, {len(causes)} causes, {len(members)} findings "
        f"({len(members) / len(causes):.2f} a cause), {len(causes - shown.keys())} causes hidden; "
        f"{sum(cause == name for cause, name in listed)} of {len(listed)} hits on catalogued bugs named; "
        f"{len(misnamed)} hits given another bug's name"
    )
    print("  split:", *(f"{cause} ({count})" for cause, count in shown.items() if count > 1))
    print("  hidden:", *sorted(causes - shown.keys()), "\n  misnamed:", *misnamed, flush=True)


def _file(diagnoses: Mapping[Labelled, Diagnosis], order: int, is_thrifty: bool) -> None:
    store, filed, stats, spared = Store("sqlite://"), [], Stats(), 0
    for each in Random(order).sample(list(diagnoses), len(diagnoses)):
        match, spec = None, each.target.spec
        with charged(stats, triage=True):
            if is_thrifty:
                match = repeated_cause(each.target, each.failure(), store.causes(spec), is_thrifty=True)
        spared += match is not None
        if not isinstance(match, int):
            d = from_catalogue(each.target, TargetConfig(spec), match) if match else None
            match = file_diagnosis(store, TargetConfig(spec), d or diagnoses[each]).finding
        filed.append((each, match))
    cost = f"as a hunt files them, {spared} unreduced, for {stats.cpu_seconds:.0f} CPU s"
    _score(cost if is_thrifty else f"order {order}", filed, store)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=("tuning", "held-out"), help="by default, both")
    parser.add_argument("--keep", type=Path, help="a folder for the reductions, which are then not repeated")
    parser.add_argument("--target", action="append", default=[], help="a release besides those installed")
    parser.add_argument("--no-hunt", action="store_true", help="leave out the filing as a hunt does it")
    arguments = parser.parse_args()
    targets = {t.version: t for t in map(open_target, [*installed_specs(), *arguments.target])}
    labels = json.loads((HERE / "failures.json").read_text())
    with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(HERE / "failures.zip") as archive:
        archive.extractall(scratch)
        wanted = {
            Path(scratch, f"{name}.hlo"): cause
            for part in ([arguments.part] if arguments.part else labels)
            for name, cause in labels[part].items()
        }
        versions = {path: load_case(path).version for path in wanted}
        here = [
            Labelled(p, cause, targets[versions[p]]) for p, cause in wanted.items() if versions[p] in targets
        ]
        diagnoses = {each: d for each in here if (d := _diagnosis(each, arguments.keep or Path(scratch)))}
        print(f"Of {len(wanted)} failures, {len(here)} have their release here, and {len(diagnoses)} repeat.")
        for order in range(_ORDERS):
            _file(diagnoses, order, is_thrifty=False)
        if not arguments.no_hunt:
            _file(diagnoses, 0, is_thrifty=True)
    close_targets()


if __name__ == "__main__":
    main()
