"""The oracle sees what it should, and gives up only on what is open."""

import numpy as np
import pytest

from fuzzer.oracle.allowed import errors, value_of
from fuzzer.oracle.freedoms import STRICT
from fuzzer.oracle.judge import expect
from fuzzer.oracle.mismatch import Mismatch
from fuzzer.targets.llvm.freedoms import FAST_MATH
from fuzzer.targets.xla.freedoms import XLA
from tests.support import hlo, one_input, reducer

NAN, INF = np.nan, np.inf
HELPERS = "\n".join(
    [
        reducer("add", "f32", "sum"),
        reducer("add", "s32", "total"),
        reducer("subtract", "s32", "minus"),
        "last { a = s32[] parameter(0) ROOT b = s32[] parameter(1) }",
        "pick { a = f32[] parameter(0) b = f32[] parameter(1) c = pred[] compare(a, b), direction=GE d = f32[] select(c, a, b) }",
        "less { a = f32[] parameter(0) b = f32[] parameter(1) c = s32[] parameter(2) d = s32[] parameter(3) e = pred[] compare(a, b), direction=LT }",
    ]
)
X, K = "x = f32[3] parameter(0);", "k = s32[3] parameter(0);"
SORT = f"{X} i = s32[3] iota(), iota_dimension=0; s = (f32[3], s32[3]) sort(x, i), dimensions={{0}}, to_apply=less{{}}; y = s32[3] get-tuple-element(s), index=1"
SCATTER = f"{K} y = s32[3] scatter(k, k, k), update_window_dims={{}}, inserted_window_dims={{0}}, scatter_dims_to_operand_dims={{0}}, index_vector_dim=1, to_apply="
REASSOC = FAST_MATH["reassoc"]


def states(body, values, freedoms, helpers=HELPERS):
    module = hlo(body, helpers)
    (result,) = expect(module, one_input(module, values), freedoms).results
    return "".join("e" if error == 0 else "u" if error == INF else "b" for error in errors(result).ravel())


@pytest.mark.parametrize(
    ("body", "values", "strict", "xla"),
    [
        (f"{X} y = f32[3] multiply(x, x)", [0.1, 1.5, 1e-40], "eee", "beb"),
        (f"{X} y = f32[3] exponential(x)", [1, NAN, 1000], "bee", "bee"),
        (
            f"{X} e = f32[3] exponential(x); l = f32[3] log(e); y = pred[3] compare(l, x), direction=LT",
            [1, 2, NAN],
            "uue",
            "uue",
        ),
        (f"{X} e = f32[3] exponential(x); y = s32[3] convert(e)", [0, 1, 50], "uee", "uee"),
        (f"{X} y = s32[3] bitcast-convert(x)", [1, NAN, 0], "eue", "eue"),
        (f"{X} n = f32[3] add(x, x); y = s32[3] bitcast-convert(n)", [1, NAN, 0], "eue", "euu"),
        (
            f"{X} z = f32[] constant(0); y = f32[] reduce(x, z), dimensions={{0}}, to_apply=sum",
            [0.25, 3, -8],
            "e",
            "e",
        ),
        (
            f"{X} z = f32[] constant(0); y = f32[] reduce(x, z), dimensions={{0}}, to_apply=sum",
            [1e8, 1, -1e8],
            "e",
            "b",
        ),
        (
            f"{X} z = f32[] constant(-inf); y = f32[] reduce(x, z), dimensions={{0}}, to_apply=pick",
            [1, 3, 2],
            "e",
            "e",
        ),
        (
            f"{X} z = f32[] constant(-inf); y = f32[] reduce(x, z), dimensions={{0}}, to_apply=pick",
            [1, NAN, 2],
            "e",
            "u",
        ),
        (
            f"{K} z = s32[] constant(5); y = s32[] reduce(k, z), dimensions={{0}}, to_apply=total",
            [1, 2, 3],
            "e",
            "u",
        ),
        (
            f"{K} z = s32[] constant(0); y = s32[] reduce(k, z), dimensions={{0}}, to_apply=minus",
            [0, 0, 0],
            "e",
            "u",
        ),
        (f"{K} y = s32[3] divide(k, k)", [0, 1, -1], "eee", "uee"),
        (SCATTER + "last", [1, 1, 2], "eee", "eee"),
        (SCATTER + "total", [1, 1, 2], "eee", "eee"),
        (SCATTER + "total, unique_indices=true", [1, 1, 2], "eee", "uuu"),
        (SCATTER + "total, indices_are_sorted=true", [2, 1, 0], "eee", "uuu"),
        (f"{K} m = s32[3] constant({{-1, -1, 2}}); y = s32[3] power(k, m)", [0, 2, 0], "eee", "uee"),
        (SORT.replace("{};", ";"), [2, 1, 2], "eee", "euu"),
        (SORT.replace("{};", ", is_stable=true;"), [2, 1, 2], "eee", "eee"),
        (SORT.replace("{};", ", is_stable=true;"), [2, NAN, 1], "uuu", "uuu"),
        (
            f"{X} i = s32[3] bitcast-convert(x); f = f32[3] convert(i); y = f32[3] tanh(f)",
            [1, NAN, 2],
            "bub",
            "bub",
        ),
    ],
)
def test_what_is_exact_bounded_and_undetermined(body, values, strict, xla):
    assert (states(body, values, STRICT), states(body, values, XLA)) == (strict, xla)


def test_fast_math_gives_up_after_what_is_not_finite():
    body = f"{X} a = f32[3] add(x, x); y = f32[3] negate(a)"
    assert states(body, [1, INF, NAN], REASSOC) == "euu"
    assert states(body, [1, INF, NAN], FAST_MATH["fast"]) == ""  # not safe even to run


def test_a_result_on_a_branch_cut_is_undetermined():
    module = hlo("y = c64[] parameter(0); x = c64[] parameter(1); a = c64[] atan2(y, x)")
    assert expect(module, one_input(module, 0, -0.25 + 1.25j), STRICT).counts.undetermined == 1


def test_a_product_that_may_overflow_on_the_way_is_not_run_under_fast_math():
    body = "x = f8e5m2[3] parameter(0); z = f8e5m2[] constant(1); y = f8e5m2[] reduce(x, z), dimensions={0}, to_apply=f"
    module = hlo(body, reducer("multiply", "f8e5m2"))
    assert expect(module, one_input(module, [1024, 1024, 0]), FAST_MATH["fast"]).inputs.count == 0


@pytest.mark.parametrize(("length", "state"), [(130, "exact"), (2000, "undetermined")])
def test_a_reducer_that_associates_only_on_whole_numbers(length, state):
    step = "f { a = f32[] parameter(0) b = f32[] parameter(1) c = f32[] add(a, b) d = f32[] floor(c) }"
    body = f"x = f32[{length}] parameter(0); z = f32[] constant(0); y = f32[] reduce(x, z), dimensions={{0}}, to_apply=f"
    module = hlo(body, step)
    assert getattr(expect(module, one_input(module, [0.75] * length), STRICT).counts, state) == 1


def test_a_nan_among_uncertain_sort_keys():
    body = f"{X} t = f32[3] tan(x); i = s32[3] iota(), iota_dimension=0; s = (f32[3], s32[3]) sort(t, i), dimensions={{0}}, to_apply=less; y = s32[3] get-tuple-element(s), index=1"
    assert states(body, [0, -INF, 1e-45], STRICT) == "uuu"


def test_a_loop_with_an_uncertain_condition_is_not_run():
    loop = """c { p = f32[] parameter(0) e = f32[] exponential(p) k = f32[] constant(1) r = pred[] compare(e, k), direction=LT }
              b { p = f32[] parameter(0) k = f32[] constant(1) r = f32[] add(p, k) }"""
    module = hlo("x = f32[] parameter(0); w = f32[] while(x), condition=c, body=b", loop)
    inputs = one_input(module, 0).take([0, 0, 0])
    inputs.arrays[0][:] = [-2.5, -2, 3]
    expectation = expect(module, inputs, STRICT)
    assert expectation.rows.tolist() == [0, 2] and expectation.results[0].tolist() == [0.5, 3]


@pytest.mark.parametrize(("values", "other"), [(0.1, lambda x: np.nextafter(x, 1)), (0.0, np.negative)])
def test_one_ulp_and_a_zeros_sign_are_seen(values, other):
    module = hlo("x = f32[] parameter(0); y = f32[] multiply(x, x)")
    expectation = expect(module, one_input(module, values), STRICT)
    assert not expectation.wrong_rows(expectation.results).any()
    assert expectation.wrong_rows([other(expectation.results[0])]).all()


def test_a_mismatch_shows_both_literals_and_the_range():
    module = hlo("x = f32[2] parameter(0); y = f32[2] exponential(x)")
    expectation = expect(module, one_input(module, [0, 1]), XLA)
    actual = value_of(expectation.results[0]) * np.float32([1, 1.0001])
    text = Mismatch.first(expectation, [actual], 0).describe()
    assert "Expected literal:\nf32[2] { 1, 2.7182817 }" in text and "{ 1, **2.7185535** }" in text
    assert "[1] is 2.7185535; allowed: 2.7182" in text and "fused multiply-add" in text


def test_a_nan_that_ties_with_a_number_leaves_a_sort_open():
    stable = SORT.replace("{}", ", is_stable=true")
    assert states(stable, [NAN, 0, 0], STRICT) == "eee" == states(stable, [1, 0, 0], XLA)
    assert states(stable, [NAN, 0, 0], XLA) == "uuu"


@pytest.mark.parametrize(
    ("operand", "values", "strict", "xla"),
    [
        ("copy(x)", [5, 5, 5, 5], "eeee", "eeee"),
        ("exponential(x)", [1, 2, 3, 3], "eeuu", "eeuu"),
    ],
)
def test_only_a_window_without_a_certain_winner_is_open(operand, values, strict, xla):
    helpers = f"{HELPERS} ge {{ a = f32[] parameter(0) b = f32[] parameter(1) c = pred[] compare(a, b), direction=GE }}"
    body = f"x = f32[4] parameter(0); t = f32[4] {operand}; s = f32[2] constant({{1, 2}}); z = f32[] constant(0); y = f32[4] select-and-scatter(t, s, z), window={{size=2 stride=2}}, select=ge, scatter=sum"
    assert [states(body, values, freedoms, helpers) for freedoms in (STRICT, XLA)] == [strict, xla]


@pytest.mark.parametrize(
    ("zeros", "atan2", "quotient"),
    [
        ("copy(x)", "e", "e"),
        ("convert(k)", "e", "e"),
        ("constant({0})", "e", "e"),
        ("constant({-0.0})", "b", "u"),
        ("add(x, x)", "b", "u"),
        ("select(t, s, s)", "b", "u"),
        ("select(t, z, s)", "e", "e"),
    ],
)
def test_a_zero_has_a_sign_on_xla_until_arithmetic_touches_it(zeros, atan2, quotient):
    body = f"x = f32[1] parameter(0); k = s32[1] convert(x); s = f32[1] subtract(x, x); z = f32[1] constant({{0}}); t = pred[1] compare(s, z), direction=EQ; y = f32[1] {zeros}; o = f32[1] constant({{1}});"
    assert states(body + "r = f32[1] atan2(y, y)", [0], XLA) == atan2
    assert states(body + "r = f32[1] divide(o, y)", [0], XLA) == quotient


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ([NAN, 2], [1, 2], NAN),
        ([NAN, 2], [0, 2], NAN),
        ([INF, 2], [0, 2], NAN),
        ([INF, 2], [1, -INF], NAN),
        ([INF, 2], [-1, 2], -INF),
        ([-INF, INF], [-INF, 2], INF),
        ([INF, 3e38], [1, -3e38], None),  # the other product may overflow the other way
        ([INF, 2], [1e-40, 2], None),  # the subnormal may be flushed
    ],
)
def test_what_is_not_finite_decides_a_dot(a, b, expected):
    module = hlo("a = f32[2] parameter(0); b = f32[2] parameter(1); s = f32[] dot(a, b), lhs_contracting_dims={0}, rhs_contracting_dims={0}")  # fmt: skip
    for operands in ((a, b), (b, a)):
        expectation = expect(module, one_input(module, *operands), XLA)
        assert expectation.counts == ((0, 0, 1) if expected is None else (1, 0, 0))
        assert expected is None or np.array_equal(
            value_of(expectation.results[0]), [expected], equal_nan=True
        )


def test_a_nan_in_a_kernel_that_meets_only_padding_is_open():
    body = "k = f32[1,1,2] parameter(0); x = f32[1,1,2] constant({{{1, 2}}}); y = f32[1,1,2] convolution(x, k), window={size=2 pad=1_0}, dim_labels=bf0_oi0->bf0"
    assert states(body, [[[NAN, 1]]], XLA) == "ue"


@pytest.mark.parametrize("other", [NAN, INF, 0, 1])
def test_a_subnormal_part_may_be_flushed_whatever_the_other_is(other):
    body = "z = c64[] parameter(0); x = f32[] {}(z); y = pred[] convert(x)"
    assert states(body.format("real"), complex(1e-40, other), XLA) == "u"
    assert states(body.format("imag"), complex(other, 1e-40), XLA) == "u"


def test_a_reducer_whose_initial_value_is_no_identity_is_open():
    helpers = "zero { a = s32[] parameter(0) b = s32[] parameter(1) c = s32[] constant(0) }"
    module = hlo(
        f"{K} z = s32[] constant(0); y = s32[3] reduce(k, z), dimensions={{}}, to_apply=zero", helpers
    )
    inputs = one_input(module, [1, 2, 3])
    assert [expect(module, inputs, freedoms).can_judge for freedoms in (STRICT, XLA)] == [True, False]


@pytest.mark.parametrize(
    ("first", "init", "window", "expected"),
    [
        ("constant(0)", 1, "size=3 pad=3_0", "uuue"),
        ("add(a, c)", 1, "size=3 pad=2_0", "uuu"),
        ("add(a, c)", 0, "size=3 pad=2_0", "eee"),
        ("maximum(a, c)", 5, "size=3 pad=2_0", "uue"),
    ],
)
def test_padding_is_open_unless_an_element_absorbs_it(first, init, window, expected):
    helpers = f"both {{ a = s32[] parameter(0) b = s32[] parameter(1) c = s32[] parameter(2) d = s32[] parameter(3) p = s32[] {first} q = s32[] or(b, d) t = (s32[], s32[]) tuple(p, q) }}"
    shape = f"s32[{len(expected)}]"
    body = f"{K} i = s32[] constant({init}); z = s32[] constant(0); r = ({shape}, {shape}) reduce-window(k, k, i, z), window={{{window}}}, to_apply=both; y = {shape} get-tuple-element(r), index=0"
    assert states(body, [2, 3, 7], XLA, helpers) == expected


@pytest.mark.parametrize(
    ("type_", "op", "values", "expected"),
    [
        ("f4e2m1fn", "acosh(x)", [0, 1, 2], "ubb"),
        ("f4e2m1fn", "remainder(x, x)", [0, 1, 2], "uee"),
        ("f4e2m1fn", "sqrt(x)", [-1, 1, -4], "ubu"),
        ("f8e8m0fnu", "floor(x)", [0.5, 1, 2], "uee"),
        ("f8e8m0fnu", "negate(x)", [0.5, 1, 2], "uuu"),
    ],
)
def test_a_result_that_its_format_lacks_is_open(type_, op, values, expected):
    assert states(f"x = {type_}[3] parameter(0); y = {type_}[3] {op}", values, XLA) == expected


@pytest.mark.parametrize(
    ("operand", "result", "expected"),
    [("f8e4m3fn", "s32", "uuu"), ("f16", "bf16", "eue"), ("f16", "f32", "eee"), ("s16", "bf16", "eue")],
)
def test_a_product_is_open_where_its_type_cannot_hold_the_operands(operand, result, expected):
    body = f"x = {operand}[3] parameter(0); y = {result}[3] dot(x, x), lhs_batch_dims={{0}}, rhs_batch_dims={{0}}"
    assert [states(body, [2, 257, 3], freedoms) for freedoms in (STRICT, XLA)] == ["eee", expected]


@pytest.mark.parametrize(("name", "expected"), [("total", "ue"), ("last", "ee")])
def test_a_reduction_of_nothing_is_open_if_its_initial_value_can_add_up(name, expected):
    def state(init):
        body = f"k = s32[] parameter(0); n = s32[0] iota(), iota_dimension=0; y = s32[] reduce(n, k), dimensions={{0}}, to_apply={name}"
        return states(body, init, XLA)

    assert state(1) + state(0) == expected


@pytest.mark.parametrize(("test", "expected"), [("convert(a)", "uu"), ("compare(a, b), direction=GE", "ee")])
def test_a_comparator_must_be_an_order_even_where_the_pairs_agree_with_one(test, expected):
    helpers = f"before {{ a = s32[] parameter(0) b = s32[] parameter(1) c = pred[] {test} }}"
    body = "k = s32[2] parameter(0); y = s32[2] sort(k), dimensions={0}, is_stable=true, to_apply=before"
    assert states(body, [2, 0], XLA, helpers) == expected


def test_elements_may_absorb_the_initial_values_together():
    helpers = "both { a = s32[] parameter(0) b = s32[] parameter(1) c = s32[] parameter(2) d = s32[] parameter(3) p = s32[] maximum(a, c) q = s32[] minimum(b, d) t = (s32[], s32[]) tuple(p, q) }"
    body = f"{K} i = s32[] constant(3); r = (s32[], s32[]) reduce(k, k, i, i), dimensions={{0}}, to_apply=both; y = s32[] get-tuple-element(r), index=0"
    assert [states(body, values, XLA, helpers) for values in ([1, 2, 7], [0, 1, 2])] == ["e", "u"]


def test_a_complex_product_that_is_exact_in_some_orders_only_is_bounded():
    parts = [-9, -16, 15, -12, -16, 14, 15, 11, -9, -5, 6, -6, -5, -3, 8, 14, -1, 14, 0, 13, -16, 1, 13, -15, 12, 7, 2, 11, -5, 14, 1, 3]  # fmt: skip
    body = "x = c128[16] parameter(0); i = c128[] constant((1, 0)); y = c128[] reduce(x, i), dimensions={0}, to_apply=f"
    assert states(body, (np.array(parts) / 4).view(complex), XLA, reducer("multiply", "c128")) == "b"


def test_a_product_beside_another_total_is_open_if_some_order_overflows():
    helpers = "both { a = f16[] parameter(0) b = f16[] parameter(1) c = f16[] parameter(2) d = f16[] parameter(3) p = f16[] multiply(a, c) q = f16[] multiply(b, d) t = (f16[], f16[]) tuple(p, q) }"
    body = "x = f16[4] parameter(0); i = f16[] constant(1); r = (f16[], f16[]) reduce(x, x, i, i), dimensions={0}, to_apply=both; y = f16[] get-tuple-element(r), index=0"
    assert [states(body, [1, big, big, 0], XLA, helpers) for big in (16, 512)] == ["e", "u"]


def test_a_narrowed_product_may_fuse_but_other_values_round_exactly():
    product = f"{X} w = f64[3] convert(x); m = f64[3] multiply(w, w); y = f32[3] convert(m)"
    assert states(product, [0.1, 1.5, NAN], STRICT) == "eee"
    assert (
        states(product, [0.1, 1.5, NAN], XLA)
        == "bee"
        == states(product, [0.1, 1.5, NAN], FAST_MATH["contract"])
    )
    assert states("w = f64[3] parameter(0); y = f32[3] convert(w)", [1 / 3, 1.5, NAN], XLA) == "eee"
    total = f"{X} w = f64[3] convert(x); r = f64[3] reverse(w), dimensions={{0}}; s = f64[3] add(w, r); y = f32[3] convert(s)"
    assert states(total, [1e-3, 2, 1], REASSOC) == "beb"


@pytest.mark.parametrize(("name", "xla"), [("f8e5m2fnuz", "u"), ("f32", "b")])
def test_batch_norm_in_eight_bits_is_open(name, xla):
    body = f"s = {name}[1] parameter(0); z = {name}[1] constant({{0}}); y = {name}[1] batch-norm-inference(z, s, s, z, z), epsilon=0.001, feature_index=0"
    assert states(body, [-32768], XLA) == xla
    assert states(body, [-32768], STRICT) != "u"


def test_jaxs_argmax_is_known_though_its_initial_index_is_no_identity():
    helpers = "best { a = u8[] parameter(0) i = s32[] parameter(1) b = u8[] parameter(2) j = s32[] parameter(3) g = pred[] compare(a, b), direction=GT e = pred[] compare(a, b), direction=EQ l = pred[] compare(i, j), direction=LT t = pred[] and(e, l) w = pred[] or(g, t) v = u8[] select(g, a, b) k = s32[] select(w, i, j) r = (u8[], s32[]) tuple(v, k) }"
    body = "x = u8[3] parameter(0); n = s32[3] iota(), iota_dimension=0; z = u8[] constant(0); o = s32[] constant(0); r = (u8[], s32[]) reduce(x, n, z, o), dimensions={0}, to_apply=best"
    module = hlo(body, helpers)
    assert expect(module, one_input(module, [0, 7, 0]), XLA).counts.exact == 2
