"""An array's rounding noise, and how far beyond it another result lies."""

import math
from functools import cached_property

import numpy as np

from compiler.hlo.types import Array, type_of
from compiler.interpreter.conversion import widen
from fuzzer.check.model.tiles import by_stretches

# How many times the noise a difference must be to depart. The noise is measured from a few runs, so
# its estimate is the better the more elements a test takes together.
_OVERALL = 3  # the root mean square of the array's differences
_LARGEST = 6  # the largest difference, against the largest noise
_MANY, _SHARE = 5, 0.1  # this share of the elements, each against its own noise
_SINGLE = 60  # any one element
_SAMPLE = 4096


def _rms(x: Array) -> float:
    peak = float(x.max(initial=0))
    return peak * math.sqrt(np.mean(np.square(x / peak))) if 0 < peak < math.inf else peak


def _sample(x: Array) -> Array:
    return x[:: (len(x) // _SAMPLE) | 1]


def _quantile(x: Array, share: float) -> float:
    sample = _sample(x)
    place = int(share * (len(sample) - 1))
    return float(np.partition(sample, place)[place]) if len(sample) else 0.0


def _apart(x: Array, y: Array) -> Array:
    """Infinite where integers differ, or where only one float is a number."""
    if not type_of(x).is_inexact:
        return np.where(x != y, np.float32(np.inf), np.float32(0))
    x, y = widen(x), widen(y)
    apart = np.abs(x - y)
    if not np.isfinite(apart).all():
        same = (x == y) | (np.isnan(x) & np.isnan(y))
        apart = np.where(same, 0, np.where(np.isnan(apart), np.inf, apart))
    return np.asarray(apart)


def _spread_of(rows: Array) -> Array:
    apart, type_ = _apart(rows[:1], rows[1:]), type_of(rows)
    total = np.square(apart, dtype=np.float64).sum(axis=0, keepdims=True)
    spread = np.sqrt(total / max(len(apart), 1)).astype(apart.dtype)
    if not type_.is_inexact:
        return np.asarray(spread)
    # No result is closer than its last rounding, and a subnormal may be flushed.
    info, size = type_.finfo, np.abs(widen(rows[:1]))
    tiny = float(info.smallest_normal if info.nexp >= 8 else info.smallest_subnormal)
    return np.asarray(np.maximum(spread, np.where(np.isfinite(size), size, 0) * (float(info.eps) / 3) + tiny))


class Noise:
    """Made from the rows of a batch: the reference, and then runs that rounded differently."""

    def __init__(self, rows: Array) -> None:
        self.rows = rows
        self.value = rows[0, ...]
        self.type = type_of(rows)

    @cached_property
    def _spread(self) -> Array:
        """Each element's noise, flattened. It is NaN or infinite where rounding decides an overflow."""
        with np.errstate(all="ignore"):
            return by_stretches(_spread_of, self.rows).ravel()

    @property
    def _sizes(self) -> Array:
        return np.asarray(np.abs(widen(self.value)).ravel())

    def distances(self, actual: Array, expected: Array | None = None) -> Array:
        """Of each element from what is `expected`, by default the reference. They are flattened."""
        expected = self.value if expected is None else expected
        with np.errstate(all="ignore"):
            return by_stretches(_apart, expected[None], actual[None]).ravel()

    def excess(
        self, actual: Array, expected: Array | None = None, excused: Array | None = None, singly: bool = True
    ) -> float:
        """Above 1, `actual` departs: it is further from what is expected than noise explains.

        Unless `singly`, a few elements may be as far off as the noisiest are.
        """
        if actual.tobytes() == (self.value if expected is None else expected).tobytes():
            return 0.0
        apart, noise = self.distances(actual, expected), self._spread
        steady = np.isfinite(noise) if excused is None else np.isfinite(noise) & ~excused.ravel()
        if not steady.all():
            apart, noise = apart[steady], noise[steady]
        largest = float(apart.max(initial=0))
        if largest in (0, math.inf):
            return largest
        with np.errstate(over="ignore"):
            # A few runs may by chance agree on an element, so none counts as much quieter than most.
            ratios = _sample(apart) / np.maximum(_sample(noise), _quantile(noise, 0.5) / 2)
            single = float((apart / np.maximum(noise, _quantile(noise, 0.9))).max())
        return max(
            _rms(apart) / _rms(noise) / _OVERALL,
            largest / float(noise.max()) / _LARGEST,
            _quantile(ratios, 1 - _SHARE) / _MANY,
            single / _SINGLE if singly else 0,
        )

    def weighted_distance(self, actual: Array, expected: Array | None = None) -> float:
        """The root mean square of the differences, each in units of its element's noise.

        No element counts for much, so that a few near ties do not outweigh the rest.
        """
        noise = self._spread
        with np.errstate(all="ignore"):
            ratios = self.distances(actual, expected) / np.maximum(noise, _quantile(noise, 0.5))
        return _rms(np.minimum(ratios[np.isfinite(noise) & ~np.isnan(ratios)], _SINGLE))

    def describe(self, actual: Array) -> str:
        apart, size = self.distances(actual), self._sizes
        if not np.isfinite(apart).all() or not np.isfinite(size).all() or not size.any():
            return f"{np.count_nonzero(apart > _LARGEST * self._spread)} of {apart.size} elements differ"
        error, noise = (_rms(x[np.isfinite(x)]) / _rms(size) for x in (apart, self._spread))
        return f"the relative error is {error:.2g}, where rounding noise is {noise:.1g}"

    @cached_property
    def unknown(self) -> int:
        """How many elements say nothing: they are NaN, or rounding decides whether they overflow."""
        if not self.type.is_inexact:
            return 0
        return int(np.count_nonzero(np.isnan(self._sizes) | ~np.isfinite(self._spread)))

    @property
    def is_blurred(self) -> bool:
        """Whether it is little but noise, as a gradient is whose true value is zero."""
        return self.resolution > 1

    @cached_property
    def resolution(self) -> float:
        """The smallest relative error in all elements that would depart."""
        if not self.type.is_inexact:
            return 0.0
        size, noise = self._sizes, self._spread
        usable = np.isfinite(size) & np.isfinite(noise)
        if not usable.all():
            size, noise = size[usable], noise[usable]
        if not size.any():
            return 0.0
        with np.errstate(all="ignore"):
            relative = np.maximum(_sample(noise), _quantile(noise, 0.5) / 2) / _sample(size)
        return min(_OVERALL * _rms(noise) / _rms(size), _MANY * _quantile(relative, _SHARE))
