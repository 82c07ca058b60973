"""The CPU time that a hunt takes to catch each planted fault: python -m benchmarks.sensitivity

One hunt carries all the faults that are still at large. A fault is caught when a failing case also
fails with that fault alone, and passes with none. It is charged all the hunt's checking so far.
"""

import argparse
import itertools
import math
import statistics
import sys

from fuzzer.campaign.plan import Batch
from fuzzer.campaign.scheduler import BATCH
from fuzzer.campaign.work import hunt
from fuzzer.case.case import from_file
from fuzzer.check.check import check, stored_trial
from fuzzer.targets.llvm.faults import FAULTS
from fuzzer.targets.registry import open_target
from fuzzer.triage.failure import TargetConfig


def times_to_catch(seed: int, limit: float) -> dict[str, float]:
    caught: dict[str, float] = {}
    seconds = 0.0
    for first in itertools.count(0, BATCH):
        at_large = [name for name in FAULTS if name not in caught]
        if not at_large:
            break
        spec = f"planted:{'+'.join(at_large)}"
        done = hunt(Batch(TargetConfig(spec, baseline="llvm"), seed, first, BATCH))
        # Without the confirming, nearly all of which is on account of other faults.
        seconds += done.stats.own_seconds + done.stats.target_seconds
        if seconds > limit:
            break
        for failure, name in itertools.product(done.failures, at_large):
            target = open_target(f"planted:{name}")
            if (
                name not in caught
                and check(target, stored_trial(target, from_file(failure.case))).verdict.is_failure
            ):
                caught[name] = seconds
        for name in caught.keys() & at_large:
            open_target(f"planted:{name}").close()
            open_target(spec).close()
    return caught


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, nargs="+", default=[1], help="one hunt for each")
    parser.add_argument("--seconds", type=float, default=60)
    arguments = parser.parse_args()
    hunts = [times_to_catch(seed, arguments.seconds) for seed in arguments.seed]
    for name, fault in FAULTS.items():
        times = (f"{caught[name]:6.0f} s" if name in caught else "survives" for caught in hunts)
        print(f"{name:20} {fault.kind:28}", *times)
    seconds, wanted = [s for caught in hunts for s in caught.values()], len(FAULTS) * len(hunts)
    print(
        f"{len(seconds)} of {wanted} caught within {arguments.seconds:.0f} CPU seconds,",
        f"the median in {statistics.median(seconds or [math.nan]):.0f}",
    )
    return int(len(seconds) < 0.95 * wanted)


if __name__ == "__main__":
    sys.exit(main())
