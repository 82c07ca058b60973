from fractions import Fraction

import numpy as np
import pytest

from compiler.interpreter.fused import fma


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fma_is_the_nearest_float_to_the_exact_result(dtype):
    rng, digits = np.random.default_rng(0), np.finfo(dtype).nmant
    # Short factors make exact ties, which a tiny addend must break.
    short = rng.integers(1, 1 << digits // 2 + 2, (2, 1500)).astype(dtype)
    x, y = np.concatenate([short, rng.normal(size=(2, 1500)).astype(dtype)], axis=1)
    x *= (2.0 ** rng.choice([0, 0, np.finfo(dtype).minexp + 3], len(x))).astype(dtype)
    z = (
        x * y * rng.choice([-1, 2.0**-digits, -(2.0 ** (-3 * digits)), 2.0 ** (-3 * digits), 3], len(x))
    ).astype(dtype)
    with np.errstate(all="ignore"):
        results = fma(x, y, z)
    for p, q, r, result in zip(x.tolist(), y.tolist(), z.tolist(), results, strict=True):
        exact = Fraction(p) * Fraction(q) + Fraction(r)
        distances = [
            abs(Fraction(float(v)) - exact) for v in (result, *np.nextafter(result, dtype([-np.inf, np.inf])))
        ]
        assert distances[0] == min(distances)
    assert (results != x * y + z).sum() > 300


def test_fma_has_no_overflow_in_its_product_and_keeps_a_zeros_sign():
    big = np.finfo(np.float64).max
    with np.errstate(all="ignore"):
        results = fma(
            *np.array([[big, big, -0.0, 0.0, np.inf], [2, 2, 1, 1, 0], [-big, -np.inf, -0.0, -0.0, 1]])
        )
    assert list(map(str, results)) == [str(big), "-inf", "-0.0", "0.0", "nan"]
