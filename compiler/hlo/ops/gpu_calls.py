"""The calls of cuBLAS and cuDNN that XLA:GPU puts in the place of dots and convolutions.

Each gives `activation(scale * product + side_scale * side + bias)`, and perhaps scratch memory too.
"""

import json
import re
from dataclasses import dataclass, replace
from typing import Any

from compiler.errors import InvalidHloError
from compiler.hlo.attributes import DIM_LABELS, WINDOW, DimLabels, Window
from compiler.hlo.ir import Instruction
from compiler.hlo.ops.table import OPS
from compiler.hlo.shape import Dims, Shape, pick

GPU_CALLS = (
    "__cublas$gemm",
    "__cublas$lt$matmul",
    "__cudnn$convForward",
    "__cudnn$convBiasActivationForward",
    "__cudnn$convBackwardInput",
    "__cudnn$convBackwardFilter",
)
# Older dumps have the numbers of the enumeration.
_CUDNN_ACTIVATIONS = {"kNone": "", "0": "", "kRelu": "RELU", "2": "RELU"}
_EPILOGUE = re.compile(r"(BIAS)?_?(RELU|GELU)?|DEFAULT")


@dataclass(frozen=True)
class GpuCall:
    product: Instruction  # a dot or a convolution of the first two operands
    scale: complex = 1
    side: Instruction | None = None
    side_scale: float = 0
    bias: Instruction | None = None
    bias_axis: int = 0
    activation: str = ""  # "RELU", "GELU" or none


def _config(i: Instruction, section: str) -> dict[str, Any]:
    """Older dumps have the JSON inside a string, without sections, and with names in camel case."""
    config = json.loads(dict(i.annotations).get("backend_config", "{}"))
    text = config if isinstance(config, str) else json.dumps(config)
    config = json.loads(re.sub(r'"[a-z]\w*":', lambda key: re.sub("(?=[A-Z])", "_", key[0]).lower(), text))
    return dict(config.get(section, config))


def _gemm(i: Instruction, result: Shape) -> GpuCall:
    config = _config(i, "gemm_backend_config")
    numbers, beta = config["dot_dimension_numbers"], float(config.get("beta", 0))
    attrs = {
        name: tuple(map(int, numbers.get(name.replace("_dims", "_dimensions"), ())))
        for name in OPS["dot"].attrs
    }
    epilogue = _EPILOGUE.fullmatch(config.get("epilogue", "DEFAULT"))
    if not epilogue or len(i.operands) != 2 + bool(beta) + bool(epilogue[1]):
        raise ValueError
    return GpuCall(
        Instruction("dot", result, i.operands[:2], attrs),
        complex(float(config.get("alpha_real", 1)), float(config.get("alpha_imag", 0))),
        i.operands[2] if beta else None,
        beta,
        i.operands[-1] if epilogue[1] else None,
        result.major_to_minor[-1] if epilogue[1] else 0,  # cuBLAS adds it along what is contiguous
        epilogue[2] or "",
    )


def _swapped(axes: Dims) -> Dims:
    return (axes[1], axes[0], *axes[2:])


def _span(size: int, dilation: int) -> int:
    return (size - 1) * dilation + 1


def _backward_input(
    window: tuple[Window, ...], labels: DimLabels, gradient: Shape, result: Shape
) -> tuple[tuple[Window, ...], DimLabels]:
    """The gradient is spread out by the stride, and the kernel slides over it in reverse."""
    sizes = zip(
        window, pick(gradient.dims, labels.output[2:]), pick(result.dims, labels.input[2:]), strict=True
    )
    transposed = (
        Window(
            w.size,
            low=_span(w.size, w.dilation) - 1 - w.low,
            high=inputs + w.low - _span(outputs, w.stride),
            base_dilation=w.stride,
            dilation=w.dilation,
            reversed=not w.reversed,
        )
        for w, outputs, inputs in sizes
    )
    return tuple(transposed), DimLabels(labels.output, _swapped(labels.kernel), labels.input)


def _backward_filter(
    window: tuple[Window, ...], labels: DimLabels, image: Shape, gradient: Shape
) -> tuple[tuple[Window, ...], DimLabels]:
    """The gradient is the kernel, and the sum runs over the batch."""
    sizes = zip(
        window, pick(gradient.dims, labels.output[2:]), pick(image.dims, labels.input[2:]), strict=True
    )
    transposed = (
        Window(
            outputs,
            stride=w.dilation,
            low=w.low,
            high=_span(w.size, w.dilation) - 1 + _span(outputs, w.stride) - inputs - w.low,
            dilation=w.stride,
        )
        for w, outputs, inputs in sizes
    )
    return tuple(transposed), DimLabels(*map(_swapped, (labels.input, labels.output, labels.kernel)))


def _convolution(i: Instruction, kind: str, result: Shape) -> GpuCall:
    """The window and the labels are always those of the forward convolution."""
    written, config = dict(i.annotations), _config(i, "cudnn_conv_backend_config")
    window, labels = WINDOW.read(written.get("window", "{}")), DIM_LABELS.read(written["dim_labels"])
    groups = {name: int(written.get(name, 1)) for name in ("feature_group_count", "batch_group_count")}
    first, second, *more = i.operands
    if kind.startswith("Backward"):
        if max(groups.values()) > 1 or any(w.reversed or w.base_dilation > 1 for w in window):
            raise ValueError
        if kind == "BackwardInput":
            window, labels = _backward_input(window, labels, first.shape, result)
        else:
            window, labels = _backward_filter(window, labels, first.shape, second.shape)
    attrs = {"window": window, "dim_labels": labels, **groups}
    call = GpuCall(
        Instruction("convolution", result, (first, second), attrs), float(config.get("conv_result_scale", 1))
    )
    if len(more) not in ((1, 2) if kind == "BiasActivationForward" else (0,)):
        raise ValueError
    if not more:
        return call
    activation = _CUDNN_ACTIVATIONS[str(config.get("activation_mode", "kNone"))]
    call = replace(call, bias=more[0], bias_axis=labels.output[1], activation=activation)
    side_scale = float(config.get("side_input_scale", 0))
    return replace(call, side=more[1], side_scale=side_scale) if len(more) > 1 and side_scale else call


def _is_consistent(call: GpuCall, result: Shape) -> bool:
    is_bare = call == GpuCall(call.product)
    return (
        OPS[call.product.opcode].rule(call.product) == result
        and (call.side is None or call.side.dims == result.dims)
        and (call.bias is None or call.bias.dims == (result.dims[call.bias_axis],))
        and (not call.scale.imag or result.type.is_complex)
        and (result.type.is_float or (result.type.is_complex and not call.activation) or is_bare)
    )


def gpu_call(i: Instruction, target: str) -> GpuCall | None:
    """None for a call whose options or shapes have no meaning here."""
    result, *scratch = i.shape.elements or [i.shape]
    shapes = (result, *scratch, *(operand.shape for operand in i.operands))
    if len(i.operands) < 2 or len(scratch) > 1 or not all(shape.is_array for shape in shapes):
        return None
    try:
        kind = target.removeprefix("__cudnn$conv")
        call = _gemm(i, result) if kind == target else _convolution(i, kind, result)
        return call if _is_consistent(call, result) else None
    except (InvalidHloError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
