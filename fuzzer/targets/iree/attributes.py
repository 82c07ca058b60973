"""The name and the attributes that StableHLO gives each HLO op."""

from collections.abc import Callable, Sequence

import numpy as np

from compiler.hlo.attributes import Window
from compiler.hlo.ir import Instruction
from compiler.hlo.shape import inverse
from fuzzer.targets.iree.mlir.spelling import array, assignments, dense, listed

Attributes = dict[str, object]
Spelling = Callable[[Instruction], Attributes]

_RENAMED = {
    "broadcast": "stablehlo.broadcast_in_dim",
    "dot": "stablehlo.dot_general",
    "opt-barrier": "stablehlo.optimization_barrier",
    "topk": "chlo.top_k",
    **{name: f"chlo.{name}" for name in "erf sinh cosh asin acos asinh acosh atanh".split()},
}
_SPELLINGS: dict[str, Spelling] = {}


def op_name(opcode: str) -> str:
    return _RENAMED.get(opcode) or f"stablehlo.{opcode.replace('-', '_')}"


def attributes_of(i: Instruction) -> Attributes:
    return _SPELLINGS[i.opcode](i) if i.opcode in _SPELLINGS else {}


def _spelling(opcodes: str) -> Callable[[Spelling], Spelling]:
    def register(spell: Spelling) -> Spelling:
        _SPELLINGS.update(dict.fromkeys(opcodes.split(), spell))
        return spell

    return register


def _flags(i: Instruction, names: str) -> Attributes:
    return {name: str(i.attrs[name]).lower() for name in names.split()}


def _struct(name: str, fields: Attributes) -> str:
    """A field that is an empty list is left out."""
    texts = {key: listed(value) if isinstance(value, tuple) else value for key, value in fields.items()}
    return f"#stablehlo.{name}<{assignments({key: text for key, text in texts.items() if text != '[]'})}>"


def _padding(window: Sequence[Window]) -> str:
    return dense(np.array([(w.low, w.high) for w in window], np.int64).reshape(-1, 2))


_spelling("constant")(lambda i: {"value": dense(i.attrs["literal"])})
_spelling("iota")(lambda i: {"iota_dimension": i.attrs["iota_dimension"]})
_spelling("broadcast")(lambda i: {"broadcast_dimensions": array(i.attrs["dimensions"])})
_spelling("transpose")(lambda i: {"permutation": array(i.attrs["dimensions"])})
_spelling("reverse reduce")(lambda i: {"dimensions": array(i.attrs["dimensions"])})
_spelling("map")(lambda i: {"dimensions": array(range(i.shape.rank))})
_spelling("concatenate")(lambda i: {"dimension": i.attrs["dimensions"][0]})
_spelling("dynamic-slice")(lambda i: {"slice_sizes": array(i.attrs["dynamic_slice_sizes"])})
_spelling("sort")(lambda i: {"dimension": i.attrs["dimensions"][0], **_flags(i, "is_stable")})
_spelling("topk")(lambda i: {"k": i.attrs["k"]})
_spelling("cholesky")(lambda i: _flags(i, "lower"))
_spelling("reduce-precision")(lambda i: {name: f"{bits} : i32" for name, bits in i.attrs.items()})


@_spelling("compare")
def _compare(i: Instruction) -> Attributes:
    order = {"compare_type": f"#stablehlo<comparison_type {i.attrs['type']}>"} if i.attrs["type"] else {}
    return {"comparison_direction": f"#stablehlo<comparison_direction {i.attrs['direction']}>", **order}


@_spelling("slice")
def _slice(i: Instruction) -> Attributes:
    names = "start_indices", "limit_indices", "strides"
    return {name: array(each[k] for each in i.attrs["slice"]) for k, name in enumerate(names)}


@_spelling("pad")
def _pad(i: Instruction) -> Attributes:
    names = "edge_padding_low", "edge_padding_high", "interior_padding"
    return {name: array(each[k] for each in i.attrs["padding"]) for k, name in enumerate(names)}


@_spelling("gather")
def _gather(i: Instruction) -> Attributes:
    names = """offset_dims collapsed_slice_dims operand_batching_dims start_indices_batching_dims
        start_index_map index_vector_dim"""
    numbers = _struct("gather", {name: i.attrs[name] for name in names.split()})
    sizes = array(i.attrs["slice_sizes"])
    return {"dimension_numbers": numbers, "slice_sizes": sizes, **_flags(i, "indices_are_sorted")}


@_spelling("scatter")
def _scatter(i: Instruction) -> Attributes:
    names = """update_window_dims inserted_window_dims input_batching_dims scatter_indices_batching_dims
        scatter_dims_to_operand_dims index_vector_dim"""
    numbers = _struct("scatter", {name: i.attrs[name] for name in names.split()})
    return {"scatter_dimension_numbers": numbers, **_flags(i, "indices_are_sorted unique_indices")}


@_spelling("select-and-scatter")
def _undilated_window(i: Instruction) -> Attributes:
    window = i.attrs["window"]
    return {
        "window_dimensions": array(w.size for w in window),
        "window_strides": array(w.stride for w in window),
        "padding": _padding(window),
    }


@_spelling("reduce-window")
def _window(i: Instruction) -> Attributes:
    return {
        **_undilated_window(i),
        "base_dilations": array(w.base_dilation for w in i.attrs["window"]),
        "window_dilations": array(w.dilation for w in i.attrs["window"]),
    }


@_spelling("dot")
def _dot(i: Instruction) -> Attributes:
    fields = {
        f"{side}_{theirs}_dimensions": i.attrs[f"{side}_{ours}_dims"]
        for ours, theirs in (("batch", "batching"), ("contracting", "contracting"))
        for side in ("lhs", "rhs")
    }
    return {"dot_dimension_numbers": _struct("dot", fields)}


@_spelling("convolution")
def _convolution(i: Instruction) -> Attributes:
    window = i.attrs["window"]
    lhs, rhs, result = (
        listed([*letters, *range(len(window))][role] for role in inverse(axes))
        for letters, axes in zip(("bf", "oi", "bf"), i.attrs["dim_labels"], strict=True)
    )
    return {
        "dimension_numbers": f"#stablehlo.conv<{lhs}x{rhs}->{result}>",
        "window_strides": array(w.stride for w in window),
        "padding": _padding(window),
        "lhs_dilation": array(w.base_dilation for w in window),
        "rhs_dilation": array(w.dilation for w in window),
        "window_reversal": array((bool(w.reversed) for w in window), "i1"),
        **{name: i.attrs[name] for name in ("feature_group_count", "batch_group_count")},
    }


@_spelling("fft")
def _fft(i: Instruction) -> Attributes:
    kind = f"#stablehlo<fft_type {i.attrs['fft_type']}>"
    return {"fft_type": kind, "fft_length": array(i.attrs["fft_length"])}


@_spelling("triangular-solve")
def _triangular_solve(i: Instruction) -> Attributes:
    transpose = f"#stablehlo<transpose {i.attrs['transpose_a']}>"
    return {**_flags(i, "left_side lower unit_diagonal"), "transpose_a": transpose}


@_spelling("batch-norm-inference batch-norm-training batch-norm-grad")
def _batch_norm(i: Instruction) -> Attributes:
    epsilon = np.format_float_scientific(i.attrs["epsilon"], trim="0")
    return {"epsilon": f"{epsilon} : f32", "feature_index": i.attrs["feature_index"]}
