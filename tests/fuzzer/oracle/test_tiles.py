"""Large arrays are bounded a tile at a time and kept compact, which must not change what is allowed."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from compiler.interpreter import Interpreter
from fuzzer.case.inputs import Inputs
from fuzzer.generate.policy import Scope
from fuzzer.generate.profile import EVEN
from fuzzer.generate.program import generate
from fuzzer.oracle import allowed, evaluator, folds, products, tiles
from fuzzer.oracle.allowed import errors, provably_differ
from fuzzer.oracle.coverage import judged_share
from fuzzer.oracle.freedoms import STRICT
from fuzzer.oracle.judge import expect, outside
from fuzzer.targets.llvm.freedoms import FAST_MATH
from fuzzer.targets.xla.freedoms import XLA
from tests.support import hlo, reducer

SUMS = dict.fromkeys(("dot", "convolution", "reduce", "reduce_window", "position_of"), 20)
PROFILE = replace(EVEN, moves={**EVEN.moves, **SUMS}, shapes={"small": 1}, uniform_inputs=False)
DOT = "a = f32[{0},{1}] parameter(0); b = f32[{1},{2}] parameter(1); c = f32[{0},{2}] dot(a, b), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}"
SUM = "a = f32[{0},{1}] parameter(0); z = f32[] constant(0); c = f32[{0}] reduce(a, z), dimensions={{1}}, to_apply=f"


def normal_inputs(module):
    rng = np.random.default_rng(0)
    return Inputs.single([rng.standard_normal(shape.dims, "f4") for shape in module.argument_shapes])


@pytest.mark.parametrize(("dims", "most"), [((3, 5, 7), 1), ((3, 5, 7), 16), ((3, 5, 7), 80), ((), 4)])
def test_tiles_cover_each_element_once(dims, most):
    covered = np.zeros(dims, int)
    for tile in tiles.tiles(dims, most):
        assert covered[tile].size <= most
        covered[tile] += 1
    assert (covered == 1).all()


@pytest.mark.parametrize("freedoms", [STRICT, FAST_MATH["reassoc"], XLA], ids=["strict", "reassoc", "xla"])
def test_tiny_tiles_give_the_bounds_of_whole_arrays(freedoms, monkeypatch):
    programs = [generate(seed, Scope(PROFILE, freedoms)) for seed in range(25)]
    for module in (allowed, evaluator, folds, products, tiles):
        monkeypatch.setattr(module, "LARGE", 40)
    monkeypatch.setattr(evaluator, "_INTERPRETED_TILE", 40)
    monkeypatch.setattr(products, "_OPERAND_TILE", 100)
    monkeypatch.setattr(products, "_RESULT_TILE", 16)
    similar = total = 0
    for program in programs:
        inputs = program.expectation.inputs.take([0, 1][: program.expectation.inputs.count])
        tiled = expect(program.module, inputs, freedoms)
        assert not tiled.wrong_rows(Interpreter().run(program.module, inputs.arrays, inputs.count)).any()
        for whole, parts in zip(program.expectation.results, tiled.results, strict=True):
            whole = whole[: inputs.count]
            assert not provably_differ(whole, parts).any()
            similar += np.isclose(errors(parts), errors(whole), rtol=1e-3, atol=1e-36).sum()
            total += whole.size
    assert similar > 0.97 * total


@pytest.mark.parametrize("text", [DOT.format(40, 256, 500), SUM.format(300, 256)], ids=["dot", "sum"])
def test_a_long_sum_allows_its_worst_order_and_shows_a_small_fault(text):
    module = hlo(text, reducer("add", "f32"))
    inputs = normal_inputs(module)
    (result,) = expect(module, inputs, XLA).results
    a, *b = inputs.row(0)
    terms = np.sort(a[:, None] * b[0].T if b else a)  # all the negative ones first
    assert not outside(result, np.cumsum(terms, -1, dtype="f4")[None, ..., -1], XLA).any()
    assert outside(result, allowed.value_of(result) * np.float32(1.001), XLA).mean() > 0.85


def test_a_layer_needs_about_as_much_memory_again_as_its_weights():
    module = hlo(DOT.format(4, 2048, 4096))
    inputs = normal_inputs(module)
    tracemalloc.start()
    expect(module, inputs, XLA)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.25 * inputs.arrays[1].nbytes


def test_a_large_result_is_judged_in_a_few_bytes_an_element():
    actual = np.random.default_rng(0).standard_normal((1, 1 << 21), "f4")
    wanted = allowed.compact(allowed.allowed(actual, np.tile([1e-6, 1.0], (1, 1 << 20))))
    tracemalloc.start()
    share, wrong = judged_share(wanted), outside(wanted, actual, XLA)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert share == 0.5 and not wrong.any() and peak < 4 * actual.size


def test_a_long_sum_of_negative_zeros_is_negative_zero():
    module = hlo(SUM.format(300, 256).replace("constant(0)", "constant(-0.0)"), reducer("add", "f32"))
    (result,) = expect(module, Inputs.single([np.full((300, 256), -0.0, "f4")]), STRICT).results
    assert not outside(result, np.full((1, 300), -0.0, "f4"), STRICT).any()
