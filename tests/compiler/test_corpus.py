"""HLO that others wrote, against their expected values."""

import numpy as np
import pytest

from compiler.hlo.parser import parse
from compiler.hlo.pasted import read_module
from compiler.hlo.printer import print_module
from compiler.hlo.types import type_of
from fuzzer.case import arrays
from fuzzer.case.case import load_case
from fuzzer.check.evaluate import evaluate
from fuzzer.oracle.allowed import wide
from fuzzer.targets.registry import open_target
from tests.support import SHARED, fuzz, needs_shared

pytestmark = needs_shared
# Of |got - want| / (1 + |want|): the corpus's own, and one step of bf16.
TOLERANCE = {
    "float16": 1e-3,
    "bfloat16": 2**-7,
    "float32": 1e-5,
    "complex64": 1e-5,
    "float64": 1e-13,
    "complex128": 1e-13,
}
PARTS = 4


def matches(got, want):
    if not type_of(got).is_inexact:
        return bool((got == want).all())
    with np.errstate(all="ignore"):
        x, y = wide(got), wide(want)
        return bool(
            (
                (x == y)
                | (np.isnan(x) & np.isnan(y))
                | (abs(x - y) <= TOLERANCE.get(got.dtype.name, 0) * (1 + abs(y)))
            ).all()
        )


@pytest.mark.parametrize("part", range(PARTS))
@pytest.mark.parametrize("opt", [None, 0, 3], ids=["interpreter", "O0", "O3"])
def test_expected_values(opt, part):
    paths = sorted([*SHARED.glob("corpus/stablehlo/*.hlo"), *SHARED.glob("corpus/jax/*.hlo")])[part::PARTS]
    wrong = []
    for path in paths:
        case = load_case(path)
        _, outcome = evaluate(case, None if opt is None else open_target("llvm"), {"opt": opt})
        wanted = arrays.from_npz(path.with_suffix(".npz").read_bytes(), case.module.result_shapes, "out")
        if outcome.detail or not all(matches(*pair) for pair in zip(outcome.results, wanted, strict=True)):
            wrong.append(path.name)
    assert len(paths) > 400 and wrong == []


def test_xlas_own_files_survive_printing():
    paths = list(SHARED.glob("corpus/xla_text/*.hlo"))
    assert len(paths) == 40
    for path in paths:
        module = read_module(path)
        again = parse(print_module(module))
        assert again.instruction_count == module.instruction_count and print_module(again) == print_module(
            module
        )


def test_the_d74185_report():
    seeds = SHARED / "seeds"
    pasted = fuzz("eval", seeds / "d74185-report.txt", "--inputs", seeds / "d74185.npz").stdout
    assert (
        pasted == fuzz("eval", seeds / "d74185.hlo").stdout
        and "{ 0.000275566374291495, 0, 0, 0, 0, 0 }," in pasted
    )
    assert fuzz("check", seeds / "d74185.hlo", "--json").records[0]["verdict"] == "agree"
    for pins in ([], ["--set", "fast_math=fast"]):
        assert (
            "**1**"
            in fuzz("check", seeds / "d74185.hlo", "--target", "planted:d74185", *pins, status=1).stdout
        )


def test_the_log_with_many_modules():
    log = SHARED / "seeds" / "xla-aot-compile-log.txt"
    assert "pick one with --module" in fuzz("check", log, status=2).stderr
    assert fuzz("check", log, "--module", "-1", "--json").records[0]["exact"] > 0
