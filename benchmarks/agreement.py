"""Looks for faults of our own: every generated program goes through the checked build and one
sampled optimized build, and is judged by the oracle.

    python -m benchmarks.agreement --programs 50000
"""

import argparse
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from random import Random

from compiler.hlo.ops import OPS, Family
from compiler.hlo.types import TYPES
from fuzzer.campaign.plan import program_seed
from fuzzer.case.case import serialize, write_files
from fuzzer.check.check import confirm
from fuzzer.generate.profile import EVEN
from fuzzer.generate.program import generate
from fuzzer.targets.llvm.target import LlvmTarget
from fuzzer.targets.result import Result, judge
from fuzzer.targets.trial import Trial

_PER_SETTINGS = 40


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("disagreements"), help="where failing cases go")
    arguments = parser.parse_args()
    target, rng = LlvmTarget("llvm"), Random(arguments.seed)
    counts: Counter[str] = Counter()
    seen: set[str] = set()

    def keep(result: Result, seed: int, whose: str) -> None:
        counts[whose] += 1
        write_files(
            arguments.out / f"{whose.replace(' ', '_')}_{seed}.hlo",
            serialize(target.case_of(result.trial, seed)),
        )
        print(f"seed {seed}: {whose}: {result.verdict} {result.detail}", flush=True)

    for number in range(arguments.programs):
        if number % _PER_SETTINGS == 0:
            pins = {"fast_math": rng.choice(("off", "off", "off", "contract", "reassoc", "fast"))}
            shared = target.sample(rng, pins)[0]
        seed = program_seed(arguments.seed, number)
        program = generate(seed, replace(target.scope(shared), profile=EVEN))
        module, expectation = program.module, program.expectation
        seen.update(name for i in module.all_instructions() for name in (i.opcode, i.type.name))
        counts[f"fast_math={shared.style.fast_math}"] += 1
        if not expectation.inputs.count:
            counts["without a safe input"] += 1
            continue
        trial = Trial(module, target.tailor(rng, {}, module, [shared])[0], expectation.inputs)
        checked = judge(trial, expectation, target.runner.run_checked(trial))
        result = judge(trial, expectation, target.run([trial])[0])
        if checked.verdict.is_failure:
            keep(checked, seed, "ours")
        elif result.verdict.is_failure and (result := confirm(target, result)).verdict.is_failure:
            keep(result, seed, " ".join(target.blame(result).culprit))
        counts[result.verdict.value] += 1
        if (number + 1) % 5000 == 0:
            print(f"{number + 1} programs: {dict(counts)}", flush=True)
    wanted = {op.name for op in OPS.values() if op.family is not Family.OPAQUE} | TYPES.keys()
    print(dict(counts), f"ops and types never generated: {sorted(wanted - seen)}", sep="\n")
    return int(counts["ours"] > 0)


if __name__ == "__main__":
    sys.exit(main())
