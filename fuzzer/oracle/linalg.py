"""Bounds for dots, convolutions, transforms and solvers."""

import math
from functools import reduce
from operator import or_
from typing import Any

import numpy as np

from compiler.hlo.ir import Instruction
from compiler.hlo.ops.linalg import accumulator_type
from compiler.hlo.types import BF16, Array
from compiler.interpreter import linalg as reference
from fuzzer.oracle.allowed import UNDETERMINED, Chain, allowed, errors, is_plain, precision, value_of, wide
from fuzzer.oracle.chains import MOST_TERMS, chain_of, is_exact
from fuzzer.oracle.evaluator import Oracle, rule
from fuzzer.oracle.freedoms import Freedoms
from fuzzer.oracle.rounding import finalize, growth, immoderate, precision_of, rounding


def _across(a: Array, b: Array, combine: Any, summary: Any, empty: Any) -> Any:
    """Combine a summary of each row of `a` with one of each column of `b`."""
    return combine(summary(a, -1, initial=empty)[..., None], summary(b, -2, initial=empty)[..., None, :])


def _meet(a: Array, b: Array) -> Any:
    """The results in which some product has both of its factors marked."""
    return a.any() and b.any() and a.astype(np.float32) @ b.astype(np.float32) > 0


def _with_non_finite(
    f: Freedoms, i: Instruction, value: Array, error: Array, a: Array, b: Array
) -> tuple[Array, Array]:
    """A NaN among the products decides their sum, and so do infinities if the rest cannot overflow."""
    x, y, ea, eb = wide(a), wide(b), errors(a), errors(b)
    nan_x, nan_y = np.isnan(x) & (ea == 0), np.isnan(y) & (eb == 0)
    positive_x, negative_x, positive_y, negative_y = x > ea, x < -ea, y > eb, y < -eb
    nan = _meet(nan_x, positive_y | negative_y | nan_y) | _meet(positive_x | negative_x, nan_y)
    if not f.real_algebra:
        # A zero in a convolution's input may be padding, which XLA skips and StableHLO multiplies.
        zero_x, zero_y = (x == 0) & (ea == 0) & (i.opcode == "dot"), (y == 0) & (eb == 0)
        inf_x, inf_y = np.isinf(x) & (ea == 0), np.isinf(y) & (eb == 0)
        nan = nan | _meet(nan_x | inf_x, zero_y) | _meet(zero_x, nan_y | inf_y)

        def infinite(with_positive: Array, with_negative: Array) -> Any:
            sides = (positive_x, with_positive), (negative_x, with_negative)
            return reduce(or_, (_meet(p & inf_x, q) | _meet(p, q & inf_y) for p, q in sides))

        up, down = infinite(positive_y, negative_y), infinite(negative_y, positive_y)
        nan = nan | (up & down)
        unsigned_x, unsigned_y = ~(positive_x | negative_x), ~(positive_y | negative_y)
        maybe_nan = _meet(inf_x, unsigned_y) | _meet(unsigned_x, inf_y)
        rest = np.where(inf_x, 0, np.abs(x) + ea) @ np.where(inf_y, 0, np.abs(y) + eb)
        is_small = rest * (1 + growth(precision_of(value, f), x.shape[-1])) < precision_of(value, f).largest
        decided = (up | down) & np.logical_not(maybe_nan) & is_small
        value = np.where(decided, np.where(up, np.inf, -np.inf).astype(value.dtype), value)
        error = np.where(decided, 0.0, error)
    return np.where(nan, value.dtype.type(np.nan), value), np.where(nan, 0.0, error)


def _float_product(f: Freedoms, i: Instruction, value: Array, a: Array, b: Array) -> Array:
    coarse = any(key == "algorithm" and ("16" in text or "tf32" in text) for key, text in i.annotations)
    p = precision(BF16, f.flush) if coarse else precision_of(value, f)
    left, right = chain_of(a, f.distribute), chain_of(b, f.distribute)
    ea, eb, count = errors(a), errors(b), a.shape[-1] * (2 if value.dtype.kind == "c" else 1)
    if f.distribute:
        count *= max(np.max(left.terms, initial=1) * np.max(right.terms, initial=1), 1)
    abs_sum = left.abs_sum @ right.abs_sum
    lsb = _across(left.lsb, right.lsb, np.multiply, np.min, np.inf)
    chain = Chain(abs_sum, lsb, max(count if f.distribute else min(count, MOST_TERMS), 1))
    error: Any = 0.0
    if not (is_plain(a) and is_plain(b)):
        error = np.abs(wide(a)) @ eb + ea @ (np.abs(wide(b)) + eb)
    exact = ~_across(ea, eb, np.logical_or, np.max, 0.0) & is_exact(p, chain)
    error = np.where(exact, 0.0, error + abs_sum * growth(p, count + 2) + (count + 1) * p.tiny)
    error = np.where(abs_sum < p.largest, error, UNDETERMINED)
    if f.real_algebra:
        risky = _across(immoderate(p, [a]), immoderate(p, [b]), np.logical_or, np.max, False)
        error = np.where(risky, UNDETERMINED, error)
    # A dot that splits its operands into narrower parts makes NaN of an infinity.
    follows_ieee = not coarse and value.dtype.kind == "f" and (f.debatable_algebra or not f.real_algebra)
    if follows_ieee and not np.isfinite(abs_sum).all():
        value, error = _with_non_finite(f, i, value, error, a, b)
    if not f.unsigned_zeros:  # a sum starts from +0, though BLAS may start from its first term
        value = value + 0
    return finalize(f, value, error, chain if f.regroup else None)


@rule("dot", "convolution")
def _product(oracle: Oracle, i: Instruction, *operands: Array) -> Array:
    f, type_ = oracle.freedoms, accumulator_type(i)
    a, b = reference.as_matrices(i, *(oracle.convert(x, type_) for x in operands))
    value = reference.matrix_product(*(np.ascontiguousarray(value_of(x)) for x in (a, b)))
    plain = is_plain(a) and is_plain(b)
    if not type_.is_inexact:
        inherited = 0.0 if plain else _across(errors(a), errors(b), np.maximum, np.max, 0.0)
        result = allowed(value, inherited)
    elif plain and not f.relaxed and reference.is_ordered(a, b):
        result = value
    else:
        result = _float_product(f, i, value, a, b)
    return oracle.require_finite(oracle.convert(reference.from_matrices(i, result), i.type))


def _largest_prime_factor(n: int) -> int:
    factor = next((p for p in range(2, math.isqrt(n) + 1) if n % p == 0), n)
    return n if factor == n else _largest_prime_factor(n // factor)


def _fft(f: Freedoms, i: Instruction, value: Array, x: Array) -> Array:
    """Every result is a sum of all inputs, each times a number of size 1."""
    lengths, kind = i.attrs["fft_length"], i.attrs["fft_type"]
    p, axes = precision_of(value, f), tuple(range(-len(lengths), 0))
    steps = sum(8 + 8 * math.log2(n) + _largest_prime_factor(n) for n in lengths)
    scale = (1 + (kind == "IRFFT")) / math.prod(lengths) if kind.startswith("I") else 1
    abs_sum, given = (v.sum(axes, keepdims=True) for v in (chain_of(x, f.distribute).abs_sum, errors(x)))
    error = scale * (given + abs_sum * growth(p, steps)) + p.tiny * steps * math.prod(lengths)
    return finalize(f, value, np.where(abs_sum < p.moderate, error, UNDETERMINED))


def _whole_matrix(mask: Any) -> Any:
    return mask.any(axis=(-2, -1), keepdims=True)


def _triangular_solve(f: Freedoms, i: Instruction, value: Array, a: Array, b: Array) -> Array:
    """First-order perturbation bounds, wide enough for solving by an explicit inverse."""
    p, n = precision_of(value, f), a.shape[-1]

    def oriented(x: Array) -> Array:
        return x if i.attrs["left_side"] else x.swapaxes(-1, -2)

    matrix, lower = reference.triangular_system(i, wide(a))
    matrix_error = reference.triangular_system(i, errors(a))[0] - np.eye(n) * i.attrs["unit_diagonal"]
    size, given = np.abs(matrix), oriented(np.abs(wide(b)))
    inverse = np.abs(reference.substitute(matrix, np.broadcast_to(np.eye(n), matrix.shape), lower))
    inverse = inverse @ size @ inverse
    shift = inverse @ (4 * (n + 2) * p.ulp * size + matrix_error)
    error = 2 * (shift @ (inverse @ given) + inverse @ oriented(errors(b)))
    underflow = 4 * n * p.tiny * (1 + inverse.sum(-1, keepdims=True))
    error = error + rounding(p, oriented(np.abs(wide(value)))) + underflow
    diagonal_shift = np.diagonal(shift, axis1=-2, axis2=-1)[..., None]
    risky = _whole_matrix(immoderate(p, [matrix, inverse])) | _whole_matrix(immoderate(p, [b]))
    ill_conditioned = _whole_matrix(~(diagonal_shift < 0.1 / n))
    return finalize(f, value, oriented(np.where(risky | ill_conditioned, UNDETERMINED, error)))


def _cholesky(f: Freedoms, i: Instruction, value: Array, a: Array) -> Array:
    """A normwise bound, for matrices that are safely positive definite."""
    p, n, lower = precision_of(value, f), a.shape[-1], i.attrs["lower"]
    used = np.tri(n, dtype=bool) if lower else np.tri(n, dtype=bool).T
    factor = wide(value)
    inverse = reference.substitute(factor, np.broadcast_to(np.eye(n), factor.shape), lower)
    matrices = factor, inverse, np.where(used, errors(a), 0)
    norm, inverse_norm, given = (np.linalg.norm(x, axis=(-2, -1), keepdims=True) for x in matrices)
    relative = inverse_norm**2 * (2 * given + 2 * (n + 2) * p.ulp * norm**2)
    complex_diagonal = np.eye(n, dtype=bool) & (wide(a).imag != 0)
    risky = _whole_matrix(used & immoderate(p, [a]) | complex_diagonal)
    error = np.where((relative < 0.1) & ~risky, relative * norm + p.tiny, UNDETERMINED)
    return finalize(f, value, np.where(used | (error == np.inf), error, p.tiny))


@rule("fft", "triangular-solve", "cholesky")
def _transform(oracle: Oracle, i: Instruction, *operands: Array) -> Array:
    bounds: Any = {"fft": _fft, "triangular-solve": _triangular_solve, "cholesky": _cholesky}[i.opcode]
    value: Array = reference.RULES[i.opcode](i, *map(value_of, operands))
    return oracle.require_finite(bounds(oracle.freedoms, i, value, *operands)) if value.size else value
