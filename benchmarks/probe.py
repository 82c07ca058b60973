"""Random reduction steps on programs that pass: python -m benchmarks.probe [TARGET] [--budget 2m]

The generator avoids what the specs leave open, but the reducer does not, and nor do users. So these
programs meet gaps in the oracle sooner than a hunt's do. Each failure is triaged: one that matches no
known bug is either a new bug or a false alarm, and must be read.
"""

import argparse
import itertools
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from random import Random

from compiler.errors import UserError
from compiler.hlo.spmd.unrolling import on_one_device
from compiler.hlo.verifier import verify
from fuzzer.campaign.plan import Batch, plan
from fuzzer.case.case import write_files
from fuzzer.check.check import check, confirm
from fuzzer.check.stats import Stats, charged
from fuzzer.cli.options import seconds_from
from fuzzer.reduce import graph, shapes, values
from fuzzer.reduce.edit import Editor
from fuzzer.targets.registry import close_targets, open_target
from fuzzer.targets.result import Result
from fuzzer.targets.target import Target
from fuzzer.targets.trial import Trial
from fuzzer.triage.diagnose import Effort, diagnose
from fuzzer.triage.failure import TargetConfig
from fuzzer.triage.report import title

_PASSES = (
    *(graph.cut_each, graph.bypass_each, graph.simplify_each, graph.signatures, graph.earlier_root),
    *(shapes.sizes, shapes.ranks, shapes.types, shapes.attribute_values, values.constants, values.inputs),
)
_STEPS = 6  # from each program


def random_step(rng: Random, trial: Trial) -> Trial | None:
    """None if the step that was drawn does not apply."""
    try:
        proposals = list(rng.choice(_PASSES)(Editor(trial)))
        if changed := rng.choice(proposals)():
            verify(changed.module)
            on_one_device(changed.module)  # its shardings must still have a meaning
    except (UserError, LookupError, ValueError):  # as in the reducer, the graph cannot follow the change
        return None
    return changed


def walks(target: Target, seed: int) -> Iterator[Result]:
    """The result after each step. A walk starts from a program that passes, and ends where one fails."""
    rng = Random(seed)
    for number in itertools.count():
        ((planned,),) = plan(target, Batch(TargetConfig(target.spec), seed, number, 1))
        for start in planned.trials[:1]:
            trial = Trial(
                start.module, start.settings, start.inputs.take([rng.randrange(start.inputs.count)])
            )
            for _ in range(_STEPS) if check(target, trial).verdict.is_pass else ():
                if changed := random_step(rng, trial):
                    yield (result := check(target, changed))
                    if result.verdict.is_failure:
                        break
                    trial = changed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", nargs="?", default="xla")
    parser.add_argument("--budget", default="2m", help="CPU time, with that of triage")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--out", type=Path, help="a folder for the cases that match no known bug")
    arguments = parser.parse_args()
    target, stats, counts = open_target(arguments.target), Stats(), Counter[str]()
    results = walks(target, arguments.seed)
    while stats.cpu_seconds < seconds_from(arguments.budget):
        with charged(stats):
            if (result := next(results)).verdict.is_failure:
                result = confirm(target, result)
            counts[result.verdict] += 1
            if result.verdict.is_failure:
                d = diagnose(TargetConfig(target.spec), result, None, Effort(30))
                print(f"{d.cause.known or 'UNKNOWN'}: {title(d)}", flush=True)
                if arguments.out and not d.cause.known:
                    write_files(arguments.out / f"step_{counts.total()}.hlo", d.case)
    print(
        f"{counts.total()} steps in {stats.cpu_seconds:.0f} CPU s:", *(f"{n} {v}" for v, n in counts.items())
    )
    close_targets()


if __name__ == "__main__":
    main()
