"""What XLA:GPU's calls of cuBLAS and cuDNN mean."""

import math
from collections.abc import Callable

from compiler.hlo import builder as b
from compiler.hlo.ir import Instruction
from compiler.hlo.ops.calls import call_target
from compiler.hlo.ops.gpu_calls import GPU_CALLS, gpu_call
from compiler.hlo.term import Term


def _gelu(x: Term) -> Term:
    """By tanh, the only form that XLA hands to cuBLAS."""
    inner = (x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)
    return x * (inner.op("tanh") + 1) * 0.5


_ACTIVATIONS: dict[str, Callable[[Term], Term]] = {
    "": lambda x: x,
    "RELU": lambda x: x.op("maximum", 0),
    "GELU": _gelu,
}


def _library_call(i: Instruction) -> Instruction:
    call = gpu_call(i, call_target(i))
    assert call is not None
    result, x = call.product.shape, Term(call.product)
    if call.scale != 1:
        x *= Term(b.full(call.scale if call.scale.imag else call.scale.real, result))
    if call.side:
        x += Term(call.side).to(result.type) * call.side_scale
    if call.bias:
        x += Term(b.broadcast(call.bias, result.dims, [call.bias_axis])).to(result.type)
    scratch = (b.full(0, shape) for shape in i.shape.elements[1:])
    return b.nested(i.shape, iter((_ACTIVATIONS[call.activation](x).i, *scratch)))


DEFINITIONS: dict[str, Callable[[Instruction], Instruction]] = dict.fromkeys(GPU_CALLS, _library_call)
