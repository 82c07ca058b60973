"""Bounds for library functions and square roots, real and complex."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from compiler.hlo.types import Array, type_of
from compiler.interpreter.elementwise import COMPLEX_LIBRARY, LIBRARY
from fuzzer.oracle.allowed import UNDETERMINED, error_of, wide
from fuzzer.oracle.freedoms import Freedoms
from fuzzer.oracle.rounding import either_zero, finalize, immoderate, precision_of, rounding

_REAL: dict[str, Any] = {**LIBRARY, "sqrt": np.sqrt}
_SEE_ZEROS_SIGN = frozenset(("rsqrt", "power", "atan2"))
_OVERFLOWING = frozenset(("exponential", "exp2", "exponential-minus-one", "sinh", "cosh", "power"))
_CANCEL_NEAR_ZERO = frozenset(("log-plus-one", "exponential-minus-one", "tan", "tanh", "sine", "sinh"))
_COMPLEX_ULPS = 16
_COMPLEX_RANGE = 2.0**20


def _ulps(f: Freedoms, opcode: str, value: Array) -> float:
    if opcode == "sqrt":
        return 1
    return f.narrow_ulps if type_of(value).is_narrow_float else dict(f.worse_ulps).get(opcode, f.library_ulps)


def _spread(opcode: str, centre: Array, points: Sequence[Array], radii: Sequence[Any]) -> Any:
    """How far the function strays from `centre` over the operands' intervals; NaN if unknown."""
    x, e, y, d = points[0], radii[0], points[-1], radii[-1]
    if opcode in ("sine", "cosine"):
        return np.where(e < np.inf, np.minimum(e, 2.0), np.nan)
    if opcode == "atan2":
        moved, radius = np.hypot(e, d), np.hypot(x, y)
        on_cut = (e > 0) & (np.abs(x) <= e) & (y - d <= 0)
        # Around the origin and across the cut it may be any angle, but it is never NaN.
        return np.where((2 * moved < radius) & ~on_cut, 2 * moved / radius, np.abs(centre) + np.pi)
    # The rest are monotonic in each operand, apart from the cases below.
    ends = product(*((point - r, point + r) for point, r in zip(points, radii, strict=True)))
    spread: Any = 0.0
    for corner in ends:
        spread = np.maximum(spread, np.abs(_REAL[opcode](*corner) - centre))
    crosses_zero = (e > 0) & (np.abs(x) <= e)
    if opcode == "cosh":
        return np.where(crosses_zero, np.maximum(spread, centre - 1), spread)
    if opcode == "tan":
        return np.where((e < 1) & (np.tan(x - e) <= np.tan(x + e)), spread, np.nan)
    if opcode == "power":
        natural = (d == 0) & (y > 0) & (y == np.floor(y))
        spread = np.where(crosses_zero, np.where(natural, np.maximum(spread, np.abs(centre)), np.nan), spread)
        return np.where((d > 0) & ~(x - e > 0), np.nan, spread)
    return spread


def real_function(f: Freedoms, opcode: str, value: Array, operands: Sequence[Array]) -> Array:
    if opcode in _SEE_ZEROS_SIGN:
        operands = [either_zero(f, x) for x in operands]
    p, points, radii = precision_of(value, f), [wide(x) for x in operands], list(map(error_of, operands))
    if f.real_algebra and opcode in _OVERFLOWING:  # exp(a) exp(b) = exp(a + b), and the sum is rounded
        radii[-1] = radii[-1] + 2 * p.ulp * np.abs(points[-1]) * (opcode != "power" or points[0] > 0)
    if opcode in f.absolute_error:  # as if 1 were added to the argument, in f32 or wider
        is_ordinary = np.isfinite(points[-1]) & (points[-1] != 0)
        lost = 4 * min(p.ulp, 2.0**-23) * (np.abs(points[-1]) + 1)
        radii[-1] = radii[-1] + np.where(is_ordinary, lost, 0)
    result, inherited = wide(value), radii[0] + radii[-1]
    error: Any = 0.0
    if np.any(inherited):
        spread = _spread(opcode, _REAL[opcode](*points), points, radii)
        # What is undetermined may be a NaN, however bounded the function is.
        error = np.where(inherited > 0, np.where(inherited < np.inf, spread, np.nan), 0.0)
    keeps_zero = (points[0] == 0) & (result == 0)  # IEEE 754 fixes these, as in sin(0) and atan2(0, 1)
    exact = (inherited == 0) & (~np.isfinite(result) | keeps_zero | (opcode == "sqrt" and not f.relaxed))
    if opcode in _OVERFLOWING and np.isinf(result).any():
        # An overflow is certain only if it is by a wide margin.
        margin = np.isfinite(points[0] + points[-1]) & (points[0] != 0)
        exact = exact & ~(margin & np.isinf(result) & ~(np.abs(_REAL[opcode](*points)) / 2 > p.largest))
    if opcode == "power" and f.real_algebra:  # may become exp(y log x)
        error = error + p.ulp * np.abs(result) * np.abs(np.log(np.abs(result) + p.tiny))
    ulps = _ulps(f, opcode, value)
    underflow = 4 * p.tiny if p.tiny < 1e-30 else 0  # in formats with f32's range or more
    error = np.where(exact, 0.0, error + rounding(p, np.abs(result) + error, ulps) + underflow)
    if f.real_algebra:
        error = np.where(immoderate(p, (*operands, value)), UNDETERMINED, error)
    return finalize(f, value, error)


def complex_function(f: Freedoms, opcode: str, value: Array, operands: Sequence[Array]) -> Array:
    """No standard bounds these, so a result may be that of any operands a few ULP away.

    Away from branch cuts the functions are analytic, so four points on a small circle show how far
    they stray inside it. Across a cut or near a pole, the points lie far apart and allow as much.
    """
    p, function = precision_of(value, f), COMPLEX_LIBRARY[opcode]
    points = [wide(x) for x in operands]
    centre, error = function(*points), np.zeros(value.shape)
    for k, (x, z) in enumerate(zip(operands, points, strict=True)):
        size = np.abs(z)
        # atan2 adds its operands, so the smaller is only as precise as the larger.
        scale = np.abs(points[0]) + np.abs(points[1]) if opcode == "atan2" else size
        radius = error_of(x) + _COMPLEX_ULPS * p.ulp * scale + p.tiny
        if f.textbook_complex and opcode in _CANCEL_NEAR_ZERO:
            radius = radius + _COMPLEX_ULPS * p.ulp
        spread: Any = 0.0
        for step in (2, 2j, -2, -2j):
            moved = function(*points[:k], z + step * radius, *points[k + 1 :])
            spread = np.maximum(spread, np.abs(moved - centre))
        moderate = (size < _COMPLEX_RANGE) & ((size * _COMPLEX_RANGE > 1) | (size == 0))
        error = error + np.where(moderate & (radius < 1e-2 * np.maximum(size, 1e-2)), spread, np.nan)
    if f.textbook_complex and opcode == "acos":  # in -i log(z + i sqrt(1 - z^2)), the sum may be near 1 / 2z
        error = error + _COMPLEX_ULPS * p.ulp * np.abs(points[0]) ** 2
    size = np.abs(centre)
    # Formulas for these pass through a logarithm or a quotient whose error is absolute.
    floor = 1.0 if opcode in ("atan2", "log", "log2") else 0.0
    is_small = error <= 0.1 * np.maximum(size, 1)
    error = np.where(is_small, error + rounding(p, size + floor, _COMPLEX_ULPS), np.nan)
    if opcode not in ("abs", "sign", "divide", "sqrt", "rsqrt", "log", "log-plus-one", "atan2"):
        # Formulas for these square an exponential of a part.
        reach = np.abs(points[-1]) * (np.abs(np.log(points[0])) if opcode == "power" else 1)
        error = np.where(reach < np.log(p.largest) / 4, error, np.nan)
    if opcode in ("rsqrt", "log", "log2", "sign", "atan2", "divide"):
        error = np.where(np.abs(points[-1]) > 2 * error_of(operands[-1]), error, np.nan)
    return finalize(f, value, error)
