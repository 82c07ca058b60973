"""What the oracle says of real runs, where it once raised a false alarm or judged too little."""

import pytest

from fuzzer.targets.result import Verdict
from tests.support import checked, hlo, needs_xla, one_input

pytestmark = needs_xla


@pytest.mark.parametrize("type_", ["s8", "u8", "s32", "u64"])
def test_an_integer_power_that_overflows_is_no_alarm(type_):
    module = hlo(f"a = {type_}[5] parameter(0); b = {type_}[5] parameter(1); p = {type_}[5] power(a, b)")
    result = checked("xla", module, one_input(module, [2, 3, 6, 3, 1], [64, 85, 65, 63, 100]))
    assert (result.verdict, result.counts.exact) == (Verdict.AGREE, 2)
