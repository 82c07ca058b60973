import json

import numpy as np
import pytest

from compiler.errors import UnsupportedError
from compiler.interpreter import interpret
from tests.support import hlo

RNG = np.random.default_rng(0)
NUMBERS = {"lhs_contracting_dimensions": ["1"], "rhs_contracting_dimensions": ["0"]}


def whole_numbers(*dims):
    return RNG.integers(-4, 5, dims).astype(np.float32)


def called(target, result, arrays, attributes):
    lines = [f"p{k} = f32[{','.join(map(str, x.shape))}] parameter({k})" for k, x in enumerate(arrays)]
    operands = ", ".join(f"p{k}" for k in range(len(arrays)))
    lines.append(
        f'c = ({result}, u8[0]) custom-call({operands}), custom_call_target="{target}", {attributes}'
    )
    return interpret(hlo("; ".join(lines)), arrays)[0]


def test_a_matmul_with_a_matrix_a_bias_and_an_activation():
    a, b, c, bias = whole_numbers(2, 3), whole_numbers(3, 2), whole_numbers(2, 2), np.float32([1, 30])
    config = {"alpha_real": 2, "beta": 3, "dot_dimension_numbers": NUMBERS, "epilogue": "BIAS_RELU"}
    attributes = f"backend_config={json.dumps({'gemm_backend_config': config})}"
    for layout, spread in ("{1,0}", bias), ("{0,1}", bias[:, None]):
        found = called("__cublas$lt$matmul", f"f32[2,2]{layout}", [a, b, c, bias], attributes)
        assert (found == np.maximum(2 * a @ b + 3 * c + spread, 0)).all()


def test_an_old_dump_has_its_configuration_in_a_string():
    a, b = whole_numbers(2, 3), whole_numbers(3, 4)
    config = json.dumps(json.dumps({"alphaReal": 2, "dotDimensionNumbers": NUMBERS}))
    assert (called("__cublas$gemm", "f32[2,4]", [a, b], f"backend_config={config}") == 2 * a @ b).all()


@pytest.mark.parametrize("config", [{}, {"dot_dimension_numbers": NUMBERS, "epilogue": "GELU_AUX"}, [1]])
def test_a_call_that_cannot_be_read_has_no_meaning(config):
    with pytest.raises(UnsupportedError, match="cublas"):
        called("__cublas$gemm", "f32[2,2]", [whole_numbers(2, 2)] * 2, f"backend_config={json.dumps(config)}")


def test_the_backward_convolutions_are_the_adjoints_of_the_forward_one():
    attributes = "window={size=3x2 stride=2x1 pad=1_2x0_1 rhs_dilate=1x2}, dim_labels=b01f_o01i->bf01"
    image, kernel, gradient = whole_numbers(2, 7, 5, 3), whole_numbers(4, 3, 2, 3), whole_numbers(2, 4, 4, 4)
    forward = called("__cudnn$convForward", "f32[2,4,4,4]", [image, kernel], attributes)
    by_image = called("__cudnn$convBackwardInput", "f32[2,7,5,3]", [gradient, kernel], attributes)
    by_kernel = called("__cudnn$convBackwardFilter", "f32[4,3,2,3]", [image, gradient], attributes)
    assert (forward * gradient).sum() == (by_image * image).sum() == (by_kernel * kernel).sum() != 0
    bias, config = whole_numbers(4), '{"cudnn_conv_backend_config":{"activation_mode":"kRelu"}}'
    fused = called(
        "__cudnn$convBiasActivationForward",
        "f32[2,4,4,4]",
        [image, kernel, bias],
        f"{attributes}, backend_config={config}",
    )
    assert (fused == np.maximum(forward + bias[:, None, None], 0)).all()
