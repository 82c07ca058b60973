"""Products, transforms, solvers and batch normalization."""

from collections.abc import Callable
from typing import Any

import numpy as np

from compiler.hlo.attributes import Window
from compiler.hlo.ir import Instruction
from compiler.hlo.ops.linalg import accumulator_type, dot_axes
from compiler.hlo.shape import inverse, other_axes, pick
from compiler.hlo.types import Array, type_of
from compiler.interpreter.conversion import convert, widen
from compiler.interpreter.elementwise import complex_multiply
from compiler.interpreter.movement import grouped, permute, windows

# Float sums of up to this many terms in all are added first to last, as the compiler adds them.
# Larger ones go to BLAS or numpy's pairwise sum, in an order of their own.
ORDERED_TERMS = 1 << 16


def as_matrices(i: Instruction, lhs: Array, rhs: Array) -> tuple[Array, Array]:
    """A dot's or a convolution's operands as (batch, group, m, k) and (batch, group, k, n)."""
    if i.opcode == "dot":
        batch, free, contracting = dot_axes(i, 1)
        return grouped(lhs, *dot_axes(i, 0)), grouped(rhs, batch, contracting, free)
    labels, window = i.attrs["dim_labels"], i.attrs["window"]
    features, batches, count = i.attrs["feature_group_count"], i.attrs["batch_group_count"], len(window)
    lhs, rhs = permute(lhs, labels.input), permute(rhs, labels.kernel)
    rhs = np.flip(rhs, tuple(3 + k for k, w in enumerate(window) if w.reversed))
    patches = windows(lhs, np.zeros(1, lhs.dtype), (Window(), Window(), *window))
    size, width = lhs.shape[1] // batches, lhs.shape[2] // features
    split = (len(lhs), batches, size, features, width)
    patches = patches.reshape(*split, *patches.shape[3 : 3 + count], *rhs.shape[3:])
    places, taps = range(4, 4 + count), range(4 + count, 4 + 2 * count)
    groups = features * batches
    rhs = rhs.reshape(len(rhs), groups, rhs.shape[1] // groups, *rhs.shape[2:])
    return (
        grouped(patches, (0, 2), (1, *places), (*taps, 3)),
        grouped(rhs, (0,), (*range(3, 3 + count), 2), (1,)),
    )


def from_matrices(i: Instruction, product: Array) -> Array:
    if i.opcode == "dot":
        return product.reshape(len(product), *i.dims)
    order = i.attrs["dim_labels"].output
    order = (order[0], *order[2:], order[1])
    rows = permute(product, (1, 0, 2)).reshape(len(product), *pick(i.dims, order))
    return permute(rows, inverse(order))


def is_ordered(lhs: Array, rhs: Array) -> bool:
    return bool(lhs[:1].size * rhs.shape[-1] <= ORDERED_TERMS)


def matrix_product(lhs: Array, rhs: Array) -> Array:
    if not type_of(lhs).is_inexact:
        return np.asarray(np.matmul(widen(lhs), widen(rhs))).astype(lhs.dtype, copy=False)
    if not is_ordered(lhs, rhs) or lhs.shape[-1] == 0:
        return np.asarray(np.matmul(lhs, rhs))
    multiply = complex_multiply if lhs.dtype.kind == "c" else np.multiply
    terms = multiply(lhs[..., None], rhs[:, :, None])
    # Adding zero last has the effect of starting from it: -0 becomes +0.
    return np.asarray(np.add.accumulate(terms, axis=3)[:, :, :, -1] + 0)


def _product(i: Instruction, lhs: Array, rhs: Array) -> Array:
    type_ = accumulator_type(i)
    product = matrix_product(*as_matrices(i, convert(lhs, type_), convert(rhs, type_)))
    return convert(from_matrices(i, product), i.type)


def widest(x: Array) -> Array:
    return x.astype(np.complex128 if x.dtype.kind == "c" else np.float64)


def _fft(i: Instruction, x: Array) -> Array:
    if x.size == 0 or i.shape.size == 0:
        return np.zeros((len(x), *i.dims), i.type.dtype)
    lengths = i.attrs["fft_length"]
    transform = getattr(np.fft, f"{i.attrs['fft_type'].lower()}n")
    return convert(transform(widest(x), lengths, range(-len(lengths), 0)), i.type)


def _adjoint(x: Array) -> Array:
    return np.asarray(x.swapaxes(-1, -2).conj())


def triangular_system(i: Instruction, a: Array) -> tuple[Array, bool]:
    """The matrix that multiplies the unknowns from the left, and whether it is lower triangular."""
    lower, how = i.attrs["lower"], i.attrs["transpose_a"]
    a = np.tril(a) if lower else np.triu(a)
    if i.attrs["unit_diagonal"]:
        a = np.where(np.eye(a.shape[-1], dtype=bool), 1, a)
    a = a.conj() if how == "ADJOINT" else a
    if (how != "NO_TRANSPOSE") == i.attrs["left_side"]:
        return a.swapaxes(-1, -2), not lower
    return a, lower


def substitute(a: Array, b: Array, lower: bool) -> Array:
    size, x = a.shape[-1], np.zeros(b.shape, np.result_type(a, b))
    for row in range(size) if lower else reversed(range(size)):
        done = slice(0, row) if lower else slice(row + 1, size)
        known = (a[..., row, done, None] * x[..., done, :]).sum(axis=-2)
        x[..., row, :] = (b[..., row, :] - known) / a[..., row, row, None]
    return x


def _triangular_solve(i: Instruction, a: Array, b: Array) -> Array:
    a, lower = triangular_system(i, widest(a))
    if i.attrs["left_side"]:
        return convert(substitute(a, widest(b), lower), i.type)
    return convert(substitute(a, widest(b).swapaxes(-1, -2), lower).swapaxes(-1, -2), i.type)


def _cholesky(i: Instruction, a: Array) -> Array:
    """The other triangle is zero. A matrix that is not positive definite gives NaN."""
    a = widest(a) if i.attrs["lower"] else _adjoint(widest(a))
    low = np.zeros_like(a)
    for k in range(a.shape[-1]):
        column = a[..., k:, k] - (low[..., k:, :k] * low[..., k : k + 1, :k].conj()).sum(axis=-1)
        pivot = np.sqrt(column[..., :1].real)
        low[..., k:, k] = column / pivot
        low[..., k, k] = pivot[..., 0]
    return convert(low if i.attrs["lower"] else _adjoint(low), i.type)


def _batch_norm(i: Instruction, x: Array, *rest: Array) -> Any:
    type_, feature = i.operands[0].type, i.attrs["feature_index"]
    axes = tuple(axis + 1 for axis in other_axes(x.ndim - 1, [feature]))
    x, count = widest(x), np.prod([x.shape[axis] for axis in axes])
    scale, *others = (np.expand_dims(widest(v), axes) for v in rest[: 3 if i.opcode.endswith("grad") else 4])

    def total(values: Array) -> Any:
        return values.sum(axis=axes, keepdims=True)

    def results(whole: Array, *per_feature: Array) -> tuple[Array, ...]:
        return convert(whole, type_), *(convert(v.squeeze(axes), type_) for v in per_feature)

    if i.opcode == "batch-norm-training":
        mean = total(x) / count
        variance = total((x - mean) ** 2) / count
    else:
        mean, variance = others[-2:]
    spread = np.sqrt(variance + np.float32(i.attrs["epsilon"]))
    normal = (x - mean) / spread
    if i.opcode == "batch-norm-grad":
        gradient = widest(rest[3])
        by_scale, by_offset = total(gradient * normal), total(gradient)
        by_operand = scale / spread * (gradient - (by_offset + normal * by_scale) / count)
        return results(by_operand, by_scale, by_offset)
    if i.opcode == "batch-norm-training":
        return results(normal * scale + others[0], mean, variance)
    return results(normal * scale + others[0])[0]


RULES: dict[str, Callable[..., Any]] = {
    "dot": _product,
    "convolution": _product,
    "fft": _fft,
    "triangular-solve": _triangular_solve,
    "cholesky": _cholesky,
    **dict.fromkeys(("batch-norm-inference", "batch-norm-training", "batch-norm-grad"), _batch_norm),
}
