"""Checks a CPU second on each architecture, against the host's: python -m benchmarks.architectures [TARGET]

Every architecture checks the same programs under the settings that a hunt samples for it. Triage is not
counted, and nor is a first batch, which starts the sandbox and probes the build.
"""

import argparse

from compiler.errors import UserError
from compiler.toolchain.archs import ARCHS, HOST
from fuzzer.campaign.plan import Batch
from fuzzer.campaign.scheduler import BATCH
from fuzzer.campaign.work import hunt
from fuzzer.check.stats import Stats
from fuzzer.triage.failure import TargetConfig


def rate(config: TargetConfig, batches: int) -> float:
    stats = Stats()
    hunt(Batch(config, 0, 0, 4))
    for number in range(batches):
        stats.add(hunt(Batch(config, 1, number * BATCH, BATCH)).stats)
    return stats.checks / (stats.own_seconds + stats.target_seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", nargs="?", default="llvm")
    parser.add_argument("--batches", type=int, default=8)
    given, rates = parser.parse_args(), {}
    for name in dict.fromkeys([HOST.name, *ARCHS]):
        try:
            rates[name] = rate(TargetConfig.checked(given.target, {"arch": name}), given.batches)
        except UserError as error:
            print(f"{name:12} {error}")
        else:
            print(f"{name:12} {rates[name]:4.0f} {rates[name] / rates[HOST.name]:5.0%}", flush=True)


if __name__ == "__main__":
    main()
