"""How much the oracle sees: python -m benchmarks.sharpness [SECTION...]"""

from collections import Counter
from random import Random

import numpy as np

from benchmarks.measure import SHARED, sections
from compiler.hlo.types import F32, F64, PRED, type_of
from compiler.interpreter.conversion import convert, widen
from fuzzer.case.case import load_case
from fuzzer.check.check import one_input
from fuzzer.generate.policy import Scope
from fuzzer.generate.program import generate
from fuzzer.oracle.allowed import value_of
from fuzzer.oracle.freedoms import STRICT
from fuzzer.oracle.judge import Counts, expect
from fuzzer.targets.llvm.freedoms import FAST_MATH
from fuzzer.targets.llvm.profile import PROFILE as LLVM_PROFILE
from fuzzer.targets.xla.freedoms import XLA
from fuzzer.targets.xla.profile import PROFILE as XLA_PROFILE


def hunts() -> None:
    """The float result elements of generated programs."""
    scopes = {f"fast_math={name}": Scope(LLVM_PROFILE, freedoms) for name, freedoms in FAST_MATH.items()}
    for name, scope in {**scopes, "XLA": Scope(XLA_PROFILE, XLA)}.items():
        results = (x for seed in range(600) for x in generate(seed, scope).expectation.results)
        counts = Counts.of([x for x in results if type_of(value_of(x)).is_inexact])
        print(name, *(f"{count / sum(counts):.1%} {state}" for state, count in counts._asdict().items()))


def _changed(x: np.ndarray, rng: Random) -> np.ndarray | None:
    """One element off by 1, or for f32 and f64 by 1%: which changes nothing in a zero, NaN or infinity."""
    type_, flat = type_of(x), x.flatten()
    if type_.is_inexact and type_ not in (F32, F64):
        return None
    places = np.flatnonzero(np.isfinite(flat) & (abs(flat) > 1e-37)) if type_.is_float else range(flat.size)
    if not len(places):
        return None
    start = rng.choice(places)
    one = flat[start : start + 1]
    one[:] = ~one if type_ is PRED else one * 1.01 if type_.is_float else convert(widen(one) + 1, type_)
    return flat.reshape(x.shape)


def corpus() -> None:
    """A change to one random output element of each program."""
    cases = [
        load_case(path)
        for part in ("stablehlo", "jax")
        for path in sorted(SHARED.glob(f"corpus/{part}/*.hlo"))
    ]
    for name, freedoms in (("strict", STRICT), ("XLA", XLA)):
        rng, tried, seen = Random(0), Counter(), Counter()
        for case in cases:
            reference = [value_of(x) for x in expect(case.module, one_input(case), STRICT).results]
            expectation = expect(case.module, one_input(case), freedoms)
            options = [(k, y) for k, x in enumerate(reference) if (y := _changed(x, rng)) is not None]
            if options:
                k, y = rng.choice(options)
                kind = "floats" if type_of(y).is_float else "integers"
                actual = [*reference[:k], y, *reference[k + 1 :]]
                tried[kind] += 1
                seen[kind] += bool(expectation.inputs.count and expectation.wrong_rows(actual).any())
        print(
            name,
            *(f"{kind}: {seen[kind]} of {count} ({seen[kind] / count:.1%})" for kind, count in tried.items()),
        )


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        sections(__doc__, hunts, corpus)
