"""Bounds for Fourier transforms and solvers."""

import math
from typing import Any

import numpy as np

from compiler.hlo.ir import Instruction
from compiler.hlo.types import Array
from compiler.interpreter import linalg as reference
from fuzzer.oracle.allowed import UNDETERMINED, errors, value_of, wide
from fuzzer.oracle.chains import chain_of
from fuzzer.oracle.evaluator import Oracle, rule
from fuzzer.oracle.freedoms import Freedoms
from fuzzer.oracle.rounding import finalize, growth, immoderate, precision_of, rounding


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
