import numpy as np

from fuzzer.oracle.allowed import allowed
from fuzzer.oracle.coverage import judged_share

ONES = np.ones((1, 4), np.float32)


def test_a_bound_must_be_narrow_beside_a_typical_value():
    assert judged_share(allowed(ONES, np.array([[0, 1e-4, 0.5, np.inf]]))) == 0.5
    assert judged_share(allowed(np.float32([[1, 1, 1, 0]]), np.full((1, 4), 1e-4))) == 1
    assert judged_share(allowed(np.float32([[1, 1, 1, 1e30]]), np.full((1, 4), 0.5))) == 0.25


def test_an_input_that_makes_everything_nan_judges_nothing():
    values = np.concatenate([ONES, ONES * np.nan])
    assert judged_share(allowed(values, np.array([[np.inf] * 4, [0] * 4]))) == 0
