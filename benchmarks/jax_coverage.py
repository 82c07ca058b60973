"""How much of what JAX prints can be read and run, and then gives what XLA gives.

    python -m benchmarks.jax_coverage [--python PYTHON] [--every N] [--folder DIR]

`jax_functions.py` lowers public functions of JAX and their gradients, under PYTHON. Each program is read in
three forms, run on that jaxlib through the XLA target, and ends in one of these:

    judged    the oracle bounds every result element, and XLA's are within the bounds
    partly    it bounds some of them, and those are within the bounds
    compared  it bounds none, as when a loop's trip count depends on rounding
    failed    anything else, which is listed with its reason

The first three also need the reference, the target and `jax.jit` to agree on every element: integers
exactly, and floats to a thousandth of the result's largest. Only `judged` is a proof.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from compiler.errors import UserError
from compiler.hlo.types import Array
from compiler.hlo.verifier import require_runnable
from compiler.interpreter import interpret
from fuzzer.case.case import load_case
from fuzzer.check.check import one_input
from fuzzer.oracle.judge import expect
from fuzzer.targets.registry import open_target
from fuzzer.targets.stablehlo.converter import converter_for
from fuzzer.targets.target import Target
from fuzzer.targets.trial import Ending, Trial

FORMS = {"StableHLO": "mlir", "HLO": "hlo", "optimized HLO": "optimized.hlo"}
_TOLERANCE = 1e-3


class Row(NamedTuple):
    name: str
    form: str
    outcome: str
    reason: str = ""


def lower(python: str, folder: Path, every: int) -> None:
    script = Path(__file__).with_name("jax_functions.py")
    subprocess.run([python, script, folder, str(every)], check=True)


def _are_close(results: Sequence[Array], others: Sequence[Array]) -> bool:
    def is_close(x: Array, y: Array) -> bool:
        if x.dtype.kind not in "fc":
            return np.array_equal(x, y)
        largest = np.abs(y[np.isfinite(y)]).max(initial=0)
        return np.allclose(x, y, rtol=0, atol=_TOLERANCE * largest, equal_nan=True)

    return all(is_close(x, y) for x, y in zip(results, others, strict=True))


def _measure(target: Target, program: Path, arrays: Path) -> tuple[str, str]:
    case = load_case(program, arrays, None, converter_for(target.spec))
    require_runnable(case.module)
    inputs, settings = one_input(case), target.resolve({})
    (ran,) = target.run([Trial(case.module, settings, inputs)])
    if ran.ending is not Ending.RAN:
        return "failed", ran.detail
    allowed = expect(case.module, inputs, target.freedoms(settings))
    if allowed.inputs.count and allowed.wrong_rows(ran.results).any():
        return "failed", "XLA's result is outside the oracle's bounds"
    actual = [x[0, ...] for x in ran.results]
    with np.load(arrays) as stored:
        if not _are_close(actual, [stored[f"out{k}"] for k in range(len(actual))]):
            return "failed", "the target's result is not jax.jit's"
    if not _are_close(actual, interpret(case.module, inputs.row(0))):
        return "failed", "XLA's result is not the reference's"
    return "compared" if not allowed.can_judge else "partly" if allowed.counts.undetermined else "judged", ""


def measure(target: Target, folder: Path) -> Iterator[Row]:
    index = json.loads((folder / "index.json").read_text())
    for form, suffix in FORMS.items():
        yield from (Row(name, form, "failed", f"JAX: {reason}") for name, reason in index["refused"].items())
        for name in index["lowered"]:
            try:
                yield Row(name, form, *_measure(target, folder / f"{name}.{suffix}", folder / f"{name}.npz"))
            except UserError as error:
                yield Row(name, form, "failed", str(error))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--python", default=sys.executable, help="an interpreter that has jax")
    parser.add_argument("--every", type=int, default=1, help="take only every Nth function")
    parser.add_argument("--folder", type=Path, help="keep the programs here, or use those that are here")
    arguments = parser.parse_args()
    target = open_target(f"xla:{arguments.python}")
    counts: dict[str, Counter[str]] = {form: Counter() for form in FORMS}
    names = set()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.folder or Path(scratch)
        if not (folder / "index.json").exists():
            lower(arguments.python, folder, arguments.every)
        for row in measure(target, folder):
            counts[row.form][row.outcome] += 1
            names.add(row.name)
            if row.reason:
                print(f"{row.name}, as {row.form}: {row.reason}", flush=True)
    gradients = sum(name.endswith(".grad") for name in names)
    print(f"jaxlib {target.version}: {len(names) - gradients} functions and {gradients} gradients")
    for form, count in counts.items():
        outcomes = ", ".join(f"{count[key]} {key}" for key in ("judged", "partly", "compared", "failed"))
        print(f"{form}: {1 - count['failed'] / count.total():.1%} run and match; {outcomes}")


if __name__ == "__main__":
    main()
