"""Products that are not rounded or cut before they are used: fma and mulhi."""

import math
from fractions import Fraction

import numpy as np

from compiler.hlo.types import Array

_SAFE = 2.0**400  # between this and its inverse, no step below overflows or loses bits to underflow


def _two_sum(x: Array, y: Array) -> tuple[Array, Array]:
    """The rounded sum, and exactly what the rounding lost."""
    total = x + y
    part = total - x
    return total, (x - (total - part)) + (y - part)


def _two_product(x: Array, y: Array) -> tuple[Array, Array]:
    """The rounded product, and exactly what the rounding lost (Dekker)."""

    def halves(v: Array) -> tuple[Array, Array]:
        scaled = v * (2.0**27 + 1)
        high = scaled - (scaled - v)
        return high, v - high

    (a, b), (c, d), product = halves(x), halves(y), x * y
    return product, ((a * c - product) + a * d + b * c) + b * d


def _sum_rounded_to_odd(x: Array, y: Array) -> Array:
    """An inexact sum gets an odd last bit, so that rounding it again is as good as rounding once."""
    total, lost = _two_sum(x, y)
    moves = np.isfinite(total) & (lost != 0) & (total.view(np.int64) & 1 == 0)
    return np.where(moves, np.nextafter(total, np.copysign(np.inf, lost)), total)


def _exact_fma(x: float, y: float, z: float) -> float:
    if not (math.isfinite(x) and math.isfinite(y)):
        return x * y + z
    if not math.isfinite(z):
        return z
    exact = Fraction(x) * Fraction(y) + Fraction(z)
    try:
        return float(exact) if exact else x * y + z
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


def fma(x: Array, y: Array, z: Array) -> Array:
    """x * y + z with one rounding, in f32 or f64 (Boldo and Melquiond, 2008)."""
    if x.dtype == np.float32:
        return _sum_rounded_to_odd(x.astype(np.float64) * y, z.astype(np.float64)).astype(np.float32)
    x, y, z = np.broadcast_arrays(x, y, z)
    product, product_lost = _two_product(x, y)
    total, total_lost = _two_sum(z, product)
    rest = _sum_rounded_to_odd(total_lost, product_lost)
    result = np.where(rest == 0, total, total + rest)
    sizes = np.abs([x, y, z])
    extreme = ~((sizes == 0) | ((sizes < _SAFE) & (sizes * _SAFE > 1))).all(axis=0)
    result[extreme] = list(map(_exact_fma, *(v[extreme].tolist() for v in (x, y, z))))
    return result


def mulhi(bits: int, x: Array, y: Array) -> Array:
    exact = object if bits == 64 else np.int64 if x.dtype.kind == "i" else np.uint64
    return np.asarray((x.astype(exact) * y.astype(exact)) >> bits)
