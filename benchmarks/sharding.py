"""What a hunt on XLA's partitioner costs: python -m benchmarks.sharding [SECTION...]

HLOFUZZ_NEWEST_JAX_PYTHON names the Python whose jaxlib is measured; by default it is this one.
"""

import os
import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from benchmarks import measure
from compiler.hlo import builder as b
from compiler.hlo.ir import Computation, Instruction, Module
from compiler.hlo.rewrite import rewrite
from fuzzer.case.inputs import Inputs
from fuzzer.check.check import check
from fuzzer.generate.program import generate
from fuzzer.targets.registry import open_target
from fuzzer.targets.target import Target
from fuzzer.targets.trial import Trial

SPEC = ":".join(filter(None, ["xla", os.environ.get("HLOFUZZ_NEWEST_JAX_PYTHON")]))
_PROGRAMS, _TOGETHER = 160, 4


def _merged(trials: Sequence[Trial]) -> Trial:
    """One module that does the work of them all."""
    parameters: list[Instruction] = []
    results: list[Instruction] = []

    def renumbered(i: Instruction) -> Instruction | None:
        return i.with_attrs(number=i.attrs["number"] + len(parameters)) if i.opcode == "parameter" else None

    for trial in trials:
        entry = rewrite(trial.module.entry, renumbered)
        parameters += sorted((i for i in entry.instructions if i.opcode == "parameter"), key=_number)
        results += b.leaves(entry.root)
    count = min(trial.inputs.count for trial in trials)
    inputs = Inputs([x[:count] for trial in trials for x in trial.inputs.arrays], count)
    entry = Computation.of("main", b.pack(results), parameters)
    return replace(trials[0], module=Module("merged", entry, trials[0].module.annotations), inputs=inputs)


def _number(parameter: Instruction) -> int:
    return int(parameter.attrs["number"])


def _failures(target: Target, trials: Sequence[Trial]) -> int:
    """If they do not pass together, each is checked alone."""
    if len(trials) > 1 and check(target, _merged(trials)).verdict.is_pass:
        return 0
    return sum(check(target, trial).verdict.is_failure for trial in trials)


def compiles() -> None:
    """The same programs, screened or compiled in full, one or several to a compile."""
    target = open_target(SPEC)
    settings = target.resolve({"devices": 4, "partitioner": "shardy", "opt": 0})
    programs = (generate(seed, target.scope(settings)) for seed in range(10 * _PROGRAMS))
    chosen = list(islice((p for p in programs if p.expectation.inputs.count > 1), _PROGRAMS))
    check(target, Trial(chosen[0].module, settings, chosen[0].expectation.inputs))  # starts the sandbox
    for screen, together in (False, 1), (False, _TOGETHER), (True, 1), (True, _TOGETHER):
        trials = [Trial(p.module, settings.updated({"screen": screen}), p.expectation.inputs) for p in chosen]
        start = time.process_time() + target.cpu_seconds
        failures = sum(_failures(target, trials[k : k + together]) for k in range(0, len(trials), together))
        seconds = time.process_time() + target.cpu_seconds - start
        rate = f"{len(trials) / seconds:.1f} programs a CPU second"
        print(f"screen={screen}, {together} to a compile: {rate}, {failures} fail", flush=True)


def hunt() -> None:
    """Thirty CPU minutes, half under each partitioner. Its findings still have to be read and grouped."""
    for seed, partitioner in enumerate(("shardy", "gspmd")):
        options = "--cpu-time=15m", f"--seed={seed}", f"--set=partitioner={partitioner}"
        done = measure.hunt(f"--target={SPEC}", *options)
        wrong = sum(finding["verdict"] == "wrong-result" for finding in done["findings"])
        rate = f"{done['checks'] / done['cpu_seconds']:.1f} checks a CPU second"
        print(f"{partitioner}: {rate}, {len(done['findings'])} findings, {wrong} of them wrong results")


if __name__ == "__main__":
    measure.sections(__doc__, compiles, hunt)
