"""Do the catalogue's cases export reproducers that tell releases apart? python -m benchmarks.reproducers"""

import argparse
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from compiler.errors import UserError
from fuzzer.check.check import check, stored_trial
from fuzzer.targets.registry import close_targets, installed_specs, open_target
from fuzzer.targets.target import Target
from fuzzer.triage.catalogue import KnownBug, catalogue
from fuzzer.triage.diagnose import diagnosis_from
from fuzzer.triage.export import tested_on
from fuzzer.triage.releases import BUG_IS_GONE, BUG_IS_THERE

_TRIES = 4  # since a few of the cases turn on what lies in stray memory


def _able(bug: KnownBug, versions: Sequence[str], targets: Sequence[Target]) -> Iterator[Target]:
    """The newest first, those of these releases that have the tools and can run the case here."""
    settings = bug.case().settings
    for target in (t for version in reversed(versions) for t in targets if t.version == version):
        with suppress(UserError):
            target.require_runnable(target.resolve({}, settings))
            if target.component == bug.component and target.reproducer_command():
                yield target


def _outcome(bug: KnownBug, targets: Sequence[Target]) -> tuple[str, str]:
    """What came of it on one bad release and one good one, and their verdicts and exit statuses."""
    if (bad := next(_able(bug, bug.fails_on, targets), None)) is None:
        return "no bad release with tools is here", ""
    trial = stored_trial(bad, bug.case())
    runs = (check(bad, trial, fresh=True) for _ in range(_TRIES))
    if (failure := next((run for run in runs if run.verdict.is_failure), None)) is None:
        return "THE CASE DOES NOT FAIL HERE", bad.version
    good = islice(_able(bug, bug.passes_on, targets), 1)
    releases = tested_on([bad, *good], diagnosis_from(bad, failure, bad.blame(failure))).releases
    detail = ", ".join(f"{each.version} {each.verdict} {each.reproducer}" for each in releases)
    if releases[0].reproducer != BUG_IS_THERE:
        return "MISSES THE BUG", detail
    if len(releases) == 1:
        return "fails on the bad release, and no good one is here", detail
    passes = releases[1].reproducer == BUG_IS_GONE
    return "tells them apart" if passes else "FAILS ON THE GOOD RELEASE", detail


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="by default, every case")
    parser.add_argument("--target", action="append", default=[], help="a release besides those installed")
    arguments, counts = parser.parse_args(), Counter[str]()
    targets = [open_target(spec) for spec in [*arguments.target, *installed_specs()]]
    for name in arguments.names or catalogue():
        outcome, detail = _outcome(catalogue()[name], targets)
        counts[outcome] += 1
        print(f"{name}: {outcome} ({detail})", flush=True)
    print(*(f"{count} {outcome}" for outcome, count in counts.most_common()), sep="\n")
    close_targets()


if __name__ == "__main__":
    main()
