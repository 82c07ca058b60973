"""What the oracle says of real runs, where it once raised a false alarm or judged too little."""

import numpy as np
import pytest

from fuzzer.targets.registry import open_target
from fuzzer.targets.result import Verdict
from tests.support import NEWEST_JAX_PYTHON, checked, hlo, needs_newest_xla, needs_xla, one_input, reducer

pytestmark = needs_xla


@pytest.mark.parametrize("type_", ["s8", "u8", "s32", "u64"])
def test_an_integer_power_that_overflows_is_no_alarm(type_):
    module = hlo(f"a = {type_}[5] parameter(0); b = {type_}[5] parameter(1); p = {type_}[5] power(a, b)")
    result = checked("xla", module, one_input(module, [2, 3, 6, 3, 1], [64, 85, 65, 63, 100]))
    assert (result.verdict, result.counts.exact) == (Verdict.AGREE, 2)


MAXIMUM = reducer("maximum", "f32")
SCATTER = "a = s32[8] parameter(0); i = s32[2,1] parameter(1); u = s32[2,2] parameter(2); s = s32[8] scatter(a, i, u), update_window_dims={1}, inserted_window_dims={}, scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=f"
DOT = "a = f32[2] parameter(0); b = f32[2] parameter(1); s = f32[] dot(a, b), lhs_contracting_dims={0}, rhs_contracting_dims={0}"
REDUCE = "a = f32[4] parameter(0); z = f32[] constant(0); s = f32[] reduce(a, z), dimensions={0}, to_apply=f"


@pytest.mark.parametrize(
    ("module", "values", "counts"),
    [
        (hlo(SCATTER, reducer("add", "s32")), ([0] * 8, [[0], [7]], [[1, 2], [3, 4]]), (7, 0, 1)),
        (hlo(DOT), ([np.nan, 2], [1, 2]), (1, 0, 0)),
        (hlo(REDUCE, MAXIMUM), ([1, 2, 3, 4],), (1, 0, 0)),
    ],
    ids=["scatter_partly_outside", "dot_with_nan", "max_with_absorbed_init"],
)
def test_what_the_specs_fix_is_judged(module, values, counts):
    result = checked("xla", module, one_input(module, *values))
    assert (result.verdict, result.counts) == (Verdict.AGREE, counts)


def test_atan2_of_zeros_is_judged():
    module = hlo(
        "n = s32[3] parameter(0); k = s32[3] constant({3, 3, 3}); p = pred[3] compare(n, k), direction=GT;"
        "q = pred[3] compare(n, k), direction=GT; never = pred[3] xor(p, q); z = f32[3] convert(never);"
        "angle = f32[3] atan2(z, z)"
    )
    result = checked("xla", module, one_input(module, [10, 9, -4]))
    assert result.counts == (3, 0, 0)
    if verdict := {"0.10.2": Verdict.WRONG, "0.12.2": Verdict.AGREE}.get(open_target("xla").version):
        assert result.verdict is verdict


def test_a_nan_times_false_is_explained_in_one_sentence():
    module = hlo("x = f32[3] parameter(0); k = pred[3] parameter(1); w = f32[3] convert(k); y = f32[3] multiply(x, w)")  # fmt: skip
    result = checked("xla", module, one_input(module, [np.nan, np.inf, 2], [False, False, True]))
    if result.verdict is Verdict.AGREE:
        pytest.skip("this jaxlib keeps the NaN")
    *_, element, sentence = (text := result.describe()).splitlines()
    assert result.verdict is Verdict.NUMERIC and element == "  [1] is 0; IEEE gives exactly nan"
    assert "an identity of real numbers explains it" in sentence
    assert "wrong" not in text and "No permitted freedom" not in text


@needs_newest_xla
@pytest.mark.parametrize("opcode", ["acos", "sinh"])
def test_a_complex_formula_that_cancels_is_no_alarm(opcode):
    module = hlo(f"z = c128[4] parameter(0); y = c128[4] {opcode}(z)")
    values = one_input(module, [-18j, -35 - 30j, 0.004, 4e-4 + 4e-4j])
    result = checked(f"xla:{NEWEST_JAX_PYTHON}", module, values)
    assert (result.verdict, result.counts.bounded) == (Verdict.AGREE, 4)


@pytest.mark.parametrize(("nan", "counts"), [("nan", (4, 0, 0)), ("-nan", (2, 0, 2))])
def test_the_total_order_is_judged_on_nans_that_were_made_canonical(nan, counts):
    key = "n{0} = pred[4] compare({0}, {0}), direction=NE; k{0} = f32[4] select(n{0}, nans, {0});"
    module = hlo(
        f"a = f32[4] parameter(0); b = f32[4] parameter(1); c = f32[] constant({nan});"
        f"nans = f32[4] broadcast(c), dimensions={{}}; {key.format('a')} {key.format('b')}"
        "y = pred[4] compare(ka, kb), direction=LT, type=TOTALORDER"
    )
    result = checked("xla", module, one_input(module, [-np.nan, np.inf, 1, 2], [1, -np.nan, 2, 1]))
    assert (result.verdict, result.counts) == (Verdict.AGREE, counts)
