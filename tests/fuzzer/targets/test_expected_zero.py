import pytest

from fuzzer.oracle.judge import expect
from fuzzer.targets.expected_bits import expected_bits
from fuzzer.targets.xla.freedoms import XLA
from tests.support import hlo, one_input


@pytest.mark.parametrize(("type_", "is_zero"), [("f8e4m3fn", True), ("f8e4m3fnuz", False)])
def test_the_sign_bit_alone_passes_for_zero_only_where_it_is_no_nan(type_, is_zero):
    module = hlo(f"x = {type_}[] parameter(0); y = {type_}[] multiply(x, x)")
    (check,) = expected_bits(expect(module, one_input(module, 0.0), XLA))
    low, high, other_low, other_high = check.ranges
    assert low == 0 and (low <= 0x80 <= high or other_low <= 0x80 <= other_high) == is_zero
