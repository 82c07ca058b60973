"""Programs are evaluated in other legal ways, and the oracle must allow each."""

from dataclasses import replace

import mpmath
import numpy as np
import pytest
from hypothesis import given

from compiler.hlo.ops.linalg import accumulator_type
from compiler.hlo.ops.reductions import combining_op
from compiler.hlo.printer import print_module
from compiler.hlo.types import F32, TYPES
from compiler.interpreter import Interpreter, linalg, reductions
from compiler.interpreter.conversion import convert
from fuzzer.generate.inputs import choose_inputs
from fuzzer.generate.policy import Scope
from fuzzer.generate.strategies import programs
from fuzzer.oracle.allowed import errors, wide
from fuzzer.oracle.freedoms import STRICT
from fuzzer.oracle.judge import expect, outside
from fuzzer.oracle.open_rules import reduction_order
from fuzzer.targets.llvm.freedoms import FAST_MATH
from fuzzer.targets.xla.freedoms import XLA
from fuzzer.targets.xla.profile import PROFILE as XLA_PROFILE
from tests.support import examples, hlo, one_input


class Unruly(Interpreter):
    """Takes each liberty that its freedoms grant, at random."""

    def __init__(self, freedoms, seed):
        super().__init__()
        self.f, self.random = freedoms, np.random.RandomState(seed)

    def often(self):
        return self.random.rand() < 0.7

    def call(self, computation, arguments):
        if computation.is_dynamic:
            return super().call(computation, arguments)
        found = dict(zip(computation.parameters, arguments, strict=True))
        for i in computation.live:
            if i not in found:
                value = self.rewritten(i, found) if i.type is F32 and self.often() else None
                found[i] = self.evaluate(i, [found[x] for x in i.operands]) if value is None else value
        return found[computation.root]

    def rewritten(self, i, found):
        if i.opcode not in ("add", "multiply", "divide"):
            return None
        inner, last = i.operands[0], found[i.operands[1]]
        if self.f.contract and (i.opcode, inner.opcode) == ("add", "multiply"):
            return convert(wide(found[inner.operands[0]]) * wide(found[inner.operands[1]]) + wide(last), F32)
        if self.f.regroup and i.opcode == "divide":
            return found[inner] * (1 / last)
        if inner.opcode == i.opcode and (self.f.distribute or (self.f.regroup and i.opcode == "add")):
            a, b = (found[x] for x in inner.operands)
            return a + (b + last) if i.opcode == "add" else a * (b * last)
        if self.f.distribute and (i.opcode, inner.opcode) == ("multiply", "add"):
            return found[inner.operands[0]] * last + found[inner.operands[1]] * last
        return None

    def flushed(self, x):
        if self.f.flush and isinstance(x, np.ndarray) and x.dtype in (np.float32, np.float64):
            return np.where(abs(x) < np.finfo(x.dtype).smallest_normal, x * 0, x)
        return x

    def evaluate(self, i, operands):
        operands = [self.flushed(x) for x in operands] if self.often() else operands
        if i.opcode == "dot" and self.f.regroup and accumulator_type(i) is F32:
            a, b = linalg.as_matrices(i, *(convert(x, F32) for x in operands))
            order = self.random.permutation(a.shape[-1])
            return convert(linalg.from_matrices(i, a[..., order] @ b[:, :, order]), i.type)
        result = super().evaluate(i, operands)
        return self.flushed(result) if self.often() else result

    def fold(self, reducer, arrays, inits):
        is_open = reduction_order in self.f.open_rules
        if is_open or (self.f.regroup and combining_op(reducer) == "add"):
            order = self.random.permutation(arrays[0].shape[-1])
            totals = reductions.fold_in_pairs(self, reducer, [x[..., order] for x in arrays], inits)
            return self.apply(reducer, [*totals, *inits]) if is_open and len(order) else totals
        return super().fold(reducer, arrays, inits)


FLOATS_ONLY = frozenset(name for name in TYPES if name not in ("f32", "s32", "pred"))


@pytest.mark.parametrize("without", [frozenset(), FLOATS_ONLY], ids=["all types", "f32"])
@pytest.mark.parametrize(
    "freedoms", [FAST_MATH["contract"], FAST_MATH["reassoc"], XLA], ids=["contract", "reassoc", "xla"]
)
def test_no_legal_evaluation_is_refused(freedoms, without):
    changed = []

    @examples(300)
    @given(programs(Scope(XLA_PROFILE, freedoms, without)))
    def check(program):
        module, expectation = program.module, program.expectation
        arguments = expectation.inputs.arrays, expectation.inputs.count
        results = Unruly(freedoms, 0).run(module, *arguments)
        wrong = expectation.wrong_rows(results)
        assert not wrong.any(), print_module(module)
        changed.append(
            any(
                a.tobytes() != b.tobytes()
                for a, b in zip(results, Interpreter().run(module, *arguments), strict=True)
            )
        )

    check()
    assert any(changed) or not freedoms.regroup  # few programs have a product that feeds a sum


def test_a_fused_product_is_allowed_only_with_leave():
    module = hlo("x = f32[64] parameter(0); p = f32[64] multiply(x, x); y = f32[64] add(p, x)")
    inputs = choose_inputs(module).take([0, 2])
    x = wide(inputs.arrays[0])
    fused = [(x * x + x).astype(np.float32)]
    assert expect(module, inputs, STRICT).wrong_rows(fused).all()
    assert not expect(module, inputs, FAST_MATH["contract"]).wrong_rows(fused).any()


TRUE = {
    "exponential": mpmath.exp,
    "exponential-minus-one": mpmath.expm1,
    "log": mpmath.log,
    "log-plus-one": mpmath.log1p,
    "logistic": lambda x: 1 / (1 + mpmath.exp(-x)),
    "rsqrt": lambda x: 1 / mpmath.sqrt(x),
    "sine": mpmath.sin,
    "cosine": mpmath.cos,
    **{
        name: getattr(mpmath, name)
        for name in "sqrt tan tanh erf sinh cosh asin acos asinh acosh atanh".split()
    },
}
COMPLEX = list(TRUE)[:11]


@pytest.mark.parametrize(
    ("type_", "opcode"),
    [(t, op) for t in ("f32", "f64", "c64", "c128") for op in (COMPLEX if t[0] == "c" else TRUE)],
)
def test_bounds_hold_the_true_value_of_one_function_after_another(type_, opcode):
    module = hlo(
        f"x = {type_}[8] parameter(0); y = {type_}[8] exponential-minus-one(x); z = {type_}[8] {opcode}(y)"
    )
    expectation = expect(module, choose_inputs(module), replace(STRICT, contract=True))
    (x,), (result,) = expectation.inputs.arrays, expectation.results
    bounded = (errors(result) > 0) & (errors(result) < np.inf) & (abs(x) < 8)  # so nothing overflows
    assert bounded.sum() >= 8
    with mpmath.workprec(200):
        for given_, centre, radius in zip(
            x[bounded].tolist(), wide(result)[bounded].tolist(), errors(result)[bounded], strict=True
        ):
            assert abs(TRUE[opcode](mpmath.expm1(given_)) - centre) <= radius


def test_an_absolute_error_is_allowed_only_in_the_functions_that_a_target_names():
    module = hlo("x = f32[3] parameter(0); y = f32[3] sine(x)")
    inputs, actual = one_input(module, [-1e-8, 0, 1]), np.float32([[6e-8, 6e-8, 0.8415]])
    for named, wrong in (("sine",), [False, True, True]), (("cosine",), [True, True, True]):
        freedoms = replace(STRICT, absolute_error=named)
        assert outside(expect(module, inputs, freedoms).results[0], actual, freedoms)[0].tolist() == wrong


def test_half_precision_subnormals_are_flushed_only_with_leave():
    module = hlo("x = f32[2] parameter(0); y = f16[2] convert(x)")
    inputs, zeros = one_input(module, [2.0**-20, 2.0**-13]), np.zeros((1, 2), np.float16)
    for leave in (False, True):
        freedoms = replace(STRICT, flush=True, flush_halves=leave)
        (result,) = expect(module, inputs, freedoms).results
        assert outside(result, zeros, freedoms)[0].tolist() == [not leave, True]
