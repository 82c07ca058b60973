"""The StableHLO that IREE is given means what the HLO does."""

import numpy as np
import pytest

from compiler.errors import UnsupportedError
from compiler.hlo.types import BF16, F16
from compiler.interpreter import Interpreter
from fuzzer.case import forms
from fuzzer.generate.policy import Scope
from fuzzer.generate.profile import EVEN
from fuzzer.generate.program import generate
from fuzzer.targets.iree.freedoms import IREE
from fuzzer.targets.iree.mlir.spelling import dense
from fuzzer.targets.iree.stablehlo import to_stablehlo
from fuzzer.targets.stablehlo.converter import converter_for
from tests.support import hlo, needs_xla


@needs_xla
def test_jaxlib_reads_back_programs_with_the_same_results():
    for seed in range(40):
        program = generate(seed, Scope(EVEN, IREE))
        text, inputs = to_stablehlo(program.module), program.expectation.inputs
        module = forms.read_program(text.encode(), "program.mlir", None, converter_for(None)).module
        results = Interpreter().run(module, inputs.arrays, inputs.count)
        results = [np.broadcast_to(x, (inputs.count, *x.shape[1:])) for x in results]
        assert not program.expectation.wrong_rows(results).any(), text


@pytest.mark.parametrize(
    ("array", "text"),
    [
        (np.array([1, -0.0, np.inf], np.float32), "dense<[1.0e+00, -0.0e+00, 0x7F800000]> : tensor<3xf32>"),
        (np.array([0.0, -0.0], F16.dtype), "dense<[0.0e+00, -0.0e+00]> : tensor<2xf16>"),
        (np.array(0x7FC1, np.uint16).view(BF16.dtype), "dense<0x7FC1> : tensor<bf16>"),
        (np.array([[True], [False]]), "dense<[[true], [false]]> : tensor<2x1xi1>"),
        (np.full((2, 300), 2**64 - 1, np.uint64), "dense<18446744073709551615> : tensor<2x300xui64>"),
        (np.array(1 - 2j, np.complex64), "dense<(1.0e+00, -2.0e+00)> : tensor<complex<f32>>"),
        (np.zeros((2, 0), np.int8), "dense<> : tensor<2x0xi8>"),
    ],
)
def test_a_literal_keeps_every_bit(array, text):
    assert dense(array) == text


def test_what_stablehlo_cannot_say_is_refused():
    module = hlo('x = f32[4] parameter(0); y = f32[4] custom-call(x), custom_call_target="mine"')
    with pytest.raises(UnsupportedError, match="custom-call"):
        to_stablehlo(module)
