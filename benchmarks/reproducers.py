"""Do the catalogue's cases export reproducers that tell releases apart? python -m benchmarks.reproducers"""

import argparse
from collections import Counter
from collections.abc import Sequence

from compiler.errors import UserError
from fuzzer.check.check import check, stored_trial
from fuzzer.targets.registry import KINDS, close_targets, installed_specs, kind_of, open_target
from fuzzer.targets.result import Verdict
from fuzzer.triage.catalogue import KnownBug, catalogue
from fuzzer.triage.diagnose import diagnosis_from
from fuzzer.triage.export import prepare
from fuzzer.triage.releases import BUG_IS_GONE, BUG_IS_THERE


def _outcome(bug: KnownBug, specs: Sequence[str]) -> tuple[str, str]:
    """What came of it, and each release's verdict and exit status."""
    case, own = bug.case(), [spec for spec in specs if kind_of(spec) is KINDS[bug.component]]
    bad = [target for target in map(open_target, own) if target.version in bug.fails_on]
    bad.sort(key=lambda target: (not target.reproducer_command(), target.version != case.version))
    if not bad or bug.verdict is Verdict.TIMEOUT:
        return "a hang, or no bad release is here", ""
    try:
        failure = check(bad[0], stored_trial(bad[0], case), fresh=True)
    except UserError as error:
        return "cannot run here", str(error)
    if not failure.verdict.is_failure:
        return "the case does not fail here", failure.verdict
    releases = prepare(diagnosis_from(bad[0], failure, bad[0].blame(failure)), [bad[0].spec, *own]).releases
    detail = ", ".join(f"{each.version} {each.verdict} {each.reproducer}" for each in releases)
    good = [each.reproducer for each in releases if each.verdict.is_pass and each.reproducer is not None]
    if releases[0].reproducer != BUG_IS_THERE:
        return "not run" if releases[0].reproducer is None else "MISSES THE BUG", detail
    if not good:
        return "fails on the bad release, and no good one is here", detail
    return "tells them apart" if BUG_IS_GONE in good else "PASSES ON NO GOOD RELEASE", detail


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="by default, every case")
    parser.add_argument("--target", action="append", default=[], help="a release besides those installed")
    arguments, counts = parser.parse_args(), Counter[str]()
    for name in arguments.names or catalogue():
        outcome, detail = _outcome(catalogue()[name], [*arguments.target, *installed_specs()])
        counts[outcome] += 1
        print(f"{name}: {outcome} ({detail})", flush=True)
    print(*(f"{count} {outcome}" for outcome, count in counts.most_common()), sep="\n")
    close_targets()


if __name__ == "__main__":
    main()
