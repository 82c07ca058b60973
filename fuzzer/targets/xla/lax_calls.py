"""How each HLO op is written with `jax.lax`, where it has such a form."""

from collections.abc import Callable, Sequence

import numpy as np

from compiler.errors import UnsupportedError
from compiler.hlo.ir import Computation, Instruction
from compiler.hlo.ops.control import branches
from compiler.hlo.ops.indexing import Indexing
from compiler.hlo.types import PRED, Array

Names = Sequence[str]
Define = Callable[[Computation], str]  # writes a computation as a function, and gives its name
_MOST_LISTED = 64  # elements of one array

_SAME_NAME = (
    "abs sign floor ceil sqrt rsqrt cbrt erf logistic tan tanh sinh cosh asin acos asinh acosh atanh atan2 "
    "real imag complex add select clamp exp2 is-finite shift-left shift-right-logical shift-right-arithmetic"
)
_FUNCTIONS = {
    **{opcode: opcode.replace("-", "_") for opcode in _SAME_NAME.split()},
    **{opcode: f"bitwise_{opcode}" for opcode in ("and", "or", "xor", "not")},
    "negate": "neg", "subtract": "sub", "multiply": "mul", "divide": "div", "remainder": "rem",
    "maximum": "max", "minimum": "min", "power": "pow", "sine": "sin", "cosine": "cos", "log": "log",
    "exponential": "exp", "exponential-minus-one": "expm1", "log-plus-one": "log1p",
    "popcnt": "population_count", "count-leading-zeros": "clz", "round-nearest-afz": "round",
    "opt-barrier": "optimization_barrier",
}  # fmt: skip
_SCATTERS = {
    "add": "scatter_add",
    "multiply": "scatter_mul",
    "maximum": "scatter_max",
    "minimum": "scatter_min",
}


def _require(condition: object, what: str) -> None:
    if not condition:
        raise UnsupportedError(f"JAX has no short form for {what}")


def literal(x: Array) -> str:
    """`nan` and `inf` are numpy's. ml_dtypes, which JAX loads, gives numpy the names of its types."""
    dtype, data = repr(x.dtype.name), x.tobytes()
    if x.size > 1 and data == data[: x.itemsize] * x.size:
        return f"np.full({x.shape}, {x.flat[0].item()!r}, {dtype})"
    _require(x.size <= _MOST_LISTED, "a large array")
    return f"np.array({x.tolist()!r}, {dtype})" if x.size else f"np.zeros({x.shape}, {dtype})"


def tuple_of(names: Names) -> str:
    return f"({', '.join(names)}{',' * (len(names) == 1)})"


def _dtype(i: Instruction) -> str:
    return repr(np.dtype(i.type.dtype).name)


def _is_one_op(computation: Computation) -> bool:
    return computation.root.operands == tuple(computation.parameters[:2])


def _compare(i: Instruction, x: Names, _: Define) -> str:
    _require(i.attrs["type"] != "TOTALORDER", "a total order")
    return f"lax.{i.attrs['direction'].lower()}({x[0]}, {x[1]})"


def _slice(i: Instruction, x: Names, _: Define) -> str:
    starts, limits, strides = zip(*i.attrs["slice"], strict=True) if i.dims else ((), (), ())
    return f"lax.slice({x[0]}, {starts}, {limits}, {strides})"


def _indexing(i: Instruction, indices: str, numbers: str) -> str:
    """JAX wants the components of an index along the last axis."""
    at = Indexing.of(i)
    if at.vector_axis == at.indices.rank:
        indices = f"{indices}[..., None]"
    elif at.vector_axis != at.indices.rank - 1:
        indices = f"jax.numpy.moveaxis({indices}, {at.vector_axis}, -1)"
    batch = tuple(axis - (axis > at.vector_axis) for axis in at.indices_batch)
    lists = (at.window_axes, at.collapsed, at.index_map, *((at.operand_batch, batch) if batch else ()))
    return f"{indices}, {{}}lax.{numbers}{lists}"


def _gather(i: Instruction, x: Names, _: Define) -> str:
    where = _indexing(i, x[1], "GatherDimensionNumbers").format("")
    return f"lax.gather({x[0]}, {where}, {i.attrs['slice_sizes']})"


def _scatter(i: Instruction, x: Names, _: Define) -> str:
    apply = i.attrs["to_apply"]
    function = "scatter" if apply.root is apply.parameters[1] else _SCATTERS.get(apply.root.opcode)
    _require(len(x) == 3 and function and (function == "scatter" or _is_one_op(apply)), "such a scatter")
    return f"lax.{function}({x[0]}, {_indexing(i, x[1], 'ScatterDimensionNumbers').format(f'{x[2]}, ')})"


def _reduction(i: Instruction, x: Names, define: Define) -> str:
    """The arrays, their initial values and the reducer, as `lax.reduce` and `lax.reduce_window` take them."""
    count, reducer = len(x) // 2, define(i.attrs["to_apply"])
    if count == 1:
        return f"{x[0]}, {x[1]}, {reducer}"
    return f"{tuple_of(x[:count])}, {tuple_of(x[count:])}, lambda a, b: {reducer}(*a, *b)"


def _window(i: Instruction) -> str:
    """Its strides, its padding, and its two dilations."""
    window = i.attrs["window"]
    _require(not any(w.reversed for w in window), "a reversed window")
    columns = ((w.stride, (w.low, w.high), w.base_dilation, w.dilation) for w in window)
    return ", ".join(map(str, zip(*columns, strict=True))) or "(), (), (), ()"


def _reduce_window(i: Instruction, x: Names, define: Define) -> str:
    sizes = tuple(w.size for w in i.attrs["window"])
    return f"lax.reduce_window({_reduction(i, x, define)}, {sizes}, {_window(i)})"


def _result_type(i: Instruction) -> str:
    return "" if i.type is i.operands[0].type else f", preferred_element_type={_dtype(i)}"


def _convolution(i: Instruction, x: Names, _: Define) -> str:
    numbers = f"lax.ConvDimensionNumbers{tuple(i.attrs['dim_labels'])}"
    groups = f"{i.attrs['feature_group_count']}, {i.attrs['batch_group_count']}"
    return f"lax.conv_general_dilated({x[0]}, {x[1]}, {_window(i)}, {numbers}, {groups}{_result_type(i)})"


def _dot(i: Instruction, x: Names, _: Define) -> str:
    roles = ("contracting", "batch")
    numbers = tuple((i.attrs[f"lhs_{role}_dims"], i.attrs[f"rhs_{role}_dims"]) for role in roles)
    return f"lax.dot_general({x[0]}, {x[1]}, {numbers}{_result_type(i)})"


def _sort(i: Instruction, x: Names, _: Define) -> str:
    order = i.attrs["to_apply"]
    _require(_is_one_op(order) and order.root.attrs.get("direction") == "LT", "such an order")
    return f"lax.sort({x[0] if len(x) == 1 else tuple_of(x)}, {i.attrs['dimensions'][0]})"


def _topk(i: Instruction, x: Names, _: Define) -> str:
    _require(i.attrs["largest"], "the smallest elements")
    return f"tuple(lax.top_k({x[0]}, {i.attrs['k']}))"


def _conditional(i: Instruction, x: Names, define: Define) -> str:
    taken = [f"lambda: {define(branch)}({name})" for branch, name in zip(branches(i), x[1:], strict=True)]
    if i.operands[0].type is PRED:
        return f"lax.cond({x[0]}, {', '.join(taken)})"
    # HLO takes the last branch for a negative index, and JAX the first.
    return f"lax.switch(lax.convert_element_type({x[0]}, 'uint32'), [{', '.join(taken)}])"


_UNWRAPPED = "allow_negative_indices=False"  # or JAX counts a negative index from the end
_CALLS: dict[str, Callable[[Instruction, Names, Define], str]] = {
    "constant": lambda i, *_: literal(i.attrs["literal"]),
    "iota": lambda i, *_: f"lax.broadcasted_iota({_dtype(i)}, {i.dims}, {i.attrs['iota_dimension']})",
    "copy": lambda i, x, _: x[0],
    "tuple": lambda i, x, _: tuple_of(x),
    "get-tuple-element": lambda i, x, _: f"{x[0]}[{i.attrs['index']}]",
    "convert": lambda i, x, _: f"lax.convert_element_type({x[0]}, {_dtype(i)})",
    "bitcast-convert": lambda i, x, _: f"lax.bitcast_convert_type({x[0]}, {_dtype(i)})",
    "round-nearest-even": lambda i, x, _: f"lax.round({x[0]}, lax.RoundingMethod.TO_NEAREST_EVEN)",
    "reduce-precision": lambda i, x, _: (
        f"lax.reduce_precision({x[0]}, {i.attrs['exponent_bits']}, {i.attrs['mantissa_bits']})"
    ),
    "broadcast": lambda i, x, _: f"lax.broadcast_in_dim({x[0]}, {i.dims}, {i.attrs['dimensions']})",
    "reshape": lambda i, x, _: f"lax.reshape({x[0]}, {i.dims})",
    "transpose": lambda i, x, _: f"lax.transpose({x[0]}, {i.attrs['dimensions']})",
    "reverse": lambda i, x, _: f"lax.rev({x[0]}, {i.attrs['dimensions']})",
    "pad": lambda i, x, _: f"lax.pad({x[0]}, {x[1]}, {list(map(tuple, i.attrs['padding']))})",
    "concatenate": lambda i, x, _: f"lax.concatenate({tuple_of(x)}, {i.attrs['dimensions'][0]})",
    "dynamic-slice": lambda i, x, _: f"lax.dynamic_slice({x[0]}, {tuple_of(x[1:])}, {i.dims}, {_UNWRAPPED})",
    "dynamic-update-slice": lambda i, x, _: (
        f"lax.dynamic_update_slice({x[0]}, {x[1]}, {tuple_of(x[2:])}, {_UNWRAPPED})"
    ),
    "reduce": lambda i, x, define: f"lax.reduce({_reduction(i, x, define)}, {i.attrs['dimensions']})",
    "fft": lambda i, x, _: f"lax.fft({x[0]}, lax.FftType.{i.attrs['fft_type']}, {i.attrs['fft_length']})",
    "call": lambda i, x, define: f"jax.jit({define(i.attrs['to_apply'])})({', '.join(x)})",
    "while": lambda i, x, define: (
        f"lax.while_loop({define(i.attrs['condition'])}, {define(i.attrs['body'])}, {x[0]})"
    ),
    "compare": _compare,
    "slice": _slice,
    "gather": _gather,
    "scatter": _scatter,
    "reduce-window": _reduce_window,
    "convolution": _convolution,
    "dot": _dot,
    "sort": _sort,
    "topk": _topk,
    "conditional": _conditional,
}


def expression(i: Instruction, operands: Names, define: Define) -> str:
    """Raises UnsupportedError for an op that has no such form."""
    if i.opcode in _FUNCTIONS:
        return f"lax.{_FUNCTIONS[i.opcode]}({', '.join(operands)})"
    _require(i.opcode in _CALLS, i.opcode)
    return _CALLS[i.opcode](i, operands, define)
