"""Bounds for dots, convolutions, transforms and solvers."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from compiler.hlo.ir import Instruction
from compiler.hlo.ops.linalg import accumulator_type
from compiler.hlo.types import BF16, Array, ElementType, type_of
from compiler.interpreter import conversion
from compiler.interpreter import linalg as reference
from fuzzer.oracle import elementwise
from fuzzer.oracle.allowed import (
    UNDETERMINED,
    Chain,
    allowed,
    chain_of,
    errors,
    is_plain,
    precision,
    provably_differ,
    undetermined_where,
    value_of,
    wide,
)
from fuzzer.oracle.arithmetic import MOST_TERMS
from fuzzer.oracle.freedoms import Freedoms
from fuzzer.oracle.rounding import growth, is_exact, precision_of, rounding, settle, untame


def _across(a: Array, b: Array, combine: Any, reduce: Any, empty: Any) -> Any:
    """Combine a summary of each row of `a` with one of each column of `b`."""
    return combine(reduce(a, -1, initial=empty)[..., None], reduce(b, -2, initial=empty)[..., None, :])


def _float_product(f: Freedoms, i: Instruction, value: Array, a: Array, b: Array) -> Array:
    coarse = any(key == "algorithm" and ("16" in text or "tf32" in text) for key, text in i.annotations)
    p = precision(BF16, f.flush) if coarse else precision_of(value, f)
    left, right = chain_of(a, f.distribute), chain_of(b, f.distribute)
    ea, eb, count = errors(a), errors(b), a.shape[-1] * (2 if value.dtype.kind == "c" else 1)
    if f.distribute:
        count *= max(np.max(left.terms, initial=1) * np.max(right.terms, initial=1), 1)
    mass = left.mass @ right.mass
    grain = _across(left.grain, right.grain, np.multiply, np.min, np.inf)
    chain = Chain(mass, grain, max(count if f.distribute else min(count, MOST_TERMS), 1))
    error: Any = 0.0
    if not (is_plain(a) and is_plain(b)):
        error = np.abs(wide(a)) @ eb + ea @ (np.abs(wide(b)) + eb)
    exact = ~_across(ea, eb, np.logical_or, np.max, 0.0) & is_exact(p, chain)
    error = np.where(exact, 0.0, error + mass * growth(p, count + 2) + (count + 1) * p.tiny)
    error = np.where(mass < p.largest, error, UNDETERMINED)
    if f.real_algebra:
        error = np.where(
            _across(untame(p, [a]), untame(p, [b]), np.logical_or, np.max, False), UNDETERMINED, error
        )
    if not f.unsigned_zeros:  # a sum starts from +0, though BLAS may start from its first term
        value = value + 0
    return settle(f, value, error, chain if f.regroup else None)


def _open_operand(x: Array, result: ElementType) -> Array:
    """XLA converts the operands to the result's type in some passes, and the result from theirs in others."""
    value, own = value_of(x), type_of(value_of(x))
    if own is result or not (own.is_inexact or result.is_inexact):
        return x
    lost = provably_differ(conversion.convert(conversion.convert(value, result), own), value)
    return undetermined_where(x, lost | (not result.is_inexact))


def _product(f: Freedoms, i: Instruction, *operands: Array) -> Array:
    if f.open_choices:
        operands = tuple(_open_operand(x, i.type) for x in operands)
    type_ = accumulator_type(i)
    sides = [elementwise.convert(f, conversion.convert(value_of(x), type_), x) for x in operands]
    a, b = reference.as_matrices(i, *sides)
    value = reference.matrix_product(*(np.ascontiguousarray(value_of(x)) for x in (a, b)))
    plain = is_plain(a) and is_plain(b)
    if not type_.is_inexact:
        doubt = 0.0 if plain else _across(errors(a), errors(b), np.maximum, np.max, 0.0)
        result = allowed(value, doubt)
    elif plain and not f.loose and reference.is_ordered(a, b):
        result = value
    else:
        result = _float_product(f, i, value, a, b)
    result = reference.from_matrices(i, result)
    return elementwise.convert(f, conversion.convert(value_of(result), i.type), result)


def _largest_prime_factor(n: int) -> int:
    factor = next((p for p in range(2, math.isqrt(n) + 1) if n % p == 0), n)
    return n if factor == n else _largest_prime_factor(n // factor)


def _plain_result(i: Instruction, *operands: Array) -> Array:
    result: Array = reference.RULES[i.opcode](i, *map(value_of, operands))
    return result


def _fft(f: Freedoms, i: Instruction, x: Array) -> Array:
    """Every result is a sum of all inputs, each times a number of size 1."""
    value, lengths, kind = _plain_result(i, x), i.attrs["fft_length"], i.attrs["fft_type"]
    if not value.size:
        return value
    p, axes = precision_of(value, f), tuple(range(-len(lengths), 0))
    steps = sum(8 + 8 * math.log2(n) + _largest_prime_factor(n) for n in lengths)
    scale = (1 + (kind == "IRFFT")) / math.prod(lengths) if kind.startswith("I") else 1
    mass, given = (v.sum(axes, keepdims=True) for v in (chain_of(x, f.distribute).mass, errors(x)))
    error = scale * (given + mass * growth(p, steps)) + p.tiny * steps * math.prod(lengths)
    return settle(f, value, np.where(mass < p.tame, error, UNDETERMINED))


def _whole_matrix(mask: Any) -> Any:
    return mask.any(axis=(-2, -1), keepdims=True)


def _triangular_solve(f: Freedoms, i: Instruction, a: Array, b: Array) -> Array:
    """First-order perturbation bounds, wide enough for solving by an explicit inverse."""
    value = _plain_result(i, a, b)
    if not value.size:
        return value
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
    error = (
        error
        + rounding(p, oriented(np.abs(wide(value))))
        + 4 * n * p.tiny * (1 + inverse.sum(-1, keepdims=True))
    )
    diagonal_shift = np.diagonal(shift, axis1=-2, axis2=-1)[..., None]
    wild = _whole_matrix(untame(p, [matrix, inverse])) | _whole_matrix(untame(p, [b]))
    return settle(
        f, value, oriented(np.where(wild | _whole_matrix(~(diagonal_shift < 0.1 / n)), UNDETERMINED, error))
    )


def _cholesky(f: Freedoms, i: Instruction, a: Array) -> Array:
    """A normwise bound, for matrices that are safely positive definite."""
    value = _plain_result(i, a)
    if not value.size:
        return value
    p, n, lower = precision_of(value, f), a.shape[-1], i.attrs["lower"]
    used = np.tri(n, dtype=bool) if lower else np.tri(n, dtype=bool).T
    factor = wide(value)
    inverse = reference.substitute(factor, np.broadcast_to(np.eye(n), factor.shape), lower)
    norm, inverse_norm, given = (
        np.linalg.norm(x, axis=(-2, -1), keepdims=True)
        for x in (factor, inverse, np.where(used, errors(a), 0))
    )
    relative = inverse_norm**2 * (2 * given + 2 * (n + 2) * p.ulp * norm**2)
    wild = _whole_matrix(used & untame(p, [a])) | _whole_matrix(np.eye(n, dtype=bool) & (wide(a).imag != 0))
    error = np.where((relative < 0.1) & ~wild, relative * norm + p.tiny, UNDETERMINED)
    other_triangle = np.where(f.open_choices | (error == np.inf), UNDETERMINED, p.tiny)
    return settle(f, value, np.where(used, error, other_triangle))


RULES: dict[str, Callable[..., Array]] = {
    "dot": _product,
    "convolution": _product,
    "fft": _fft,
    "triangular-solve": _triangular_solve,
    "cholesky": _cholesky,
}
