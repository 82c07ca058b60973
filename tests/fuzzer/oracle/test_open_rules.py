"""Each rule of the table opens the elements that its spec leaves open, and no others."""

from dataclasses import replace

import numpy as np
import pytest

from compiler.hlo.ops import OPS
from fuzzer.oracle import open_rules
from fuzzer.oracle.allowed import errors
from fuzzer.oracle.freedoms import STRICT, OpenRule
from fuzzer.oracle.judge import expect
from fuzzer.targets.xla.freedoms import XLA
from tests.support import hlo, one_input, reducer

NAN, INF = np.nan, np.inf
TABLE = {name: rule for name, rule in vars(open_rules).items() if isinstance(rule, OpenRule)}
HELPERS = "\n".join(
    [
        reducer("add", "s32", "total"),
        reducer("subtract", "s32", "minus"),
        "last { a = s32[] parameter(0) ROOT b = s32[] parameter(1) }",
        "ge { a = s32[] parameter(0) b = s32[] parameter(1) c = pred[] compare(a, b), direction=GE }",
        "near { a = s32[] parameter(0) b = s32[] parameter(1) d = s32[] subtract(b, a) o = s32[] constant(1) c = pred[] compare(d, o), direction=NE }",
        "pick { a = f32[] parameter(0) i = s32[] parameter(1) b = f32[] parameter(2) j = s32[] parameter(3) c = pred[] compare(a, b), direction=GE v = f32[] select(c, a, b) k = s32[] select(c, i, j) t = (f32[], s32[]) tuple(v, k) }",
        reducer("maximum", "s32", "most"),
        reducer("multiply", "s32", "product"),
        "less { a = f32[] parameter(0) b = f32[] parameter(1) c = s32[] parameter(2) d = s32[] parameter(3) e = pred[] compare(a, b), direction=LT }",
    ]
)
X, K = "x = f32[3] parameter(0);", "k = s32[3] parameter(0);"
REDUCE = K + "z = s32[] constant({}); y = s32[] reduce(k, z), dimensions={{0}}, to_apply={}"
PICK = (
    X
    + "i = s32[3] iota(), iota_dimension=0; z = f32[] constant(-inf); n = s32[] constant(-1); r = (f32[], s32[]) reduce(x, i, z, n), dimensions={0}, to_apply=pick; y = s32[] get-tuple-element(r), index=1"
)
SORT = X + "i = s32[3] iota(), iota_dimension=0; s = (f32[3], s32[3]) sort(x, i), dimensions={{0}}, is_stable={}, to_apply=less; y = s32[3] get-tuple-element(s), index=1"  # fmt: skip
SCATTER = (
    K
    + "u = s32[3] constant({4, 5, 4});"
    + "y = s32[3] scatter(k, k, u), update_window_dims={}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply="
)
WINDOWS = "i = s32[2,1] parameter(0); a = s32[5] iota(), iota_dimension=0; u = s32[2,2] iota(), iota_dimension=1; y = s32[5] scatter(a, i, u), update_window_dims={1}, inserted_window_dims={}, scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=total"
GATHER = f"{K} y = s32[3] gather(k, k), offset_dims={{}}, collapsed_slice_dims={{0}}, start_index_map={{0}}, index_vector_dim=1, slice_sizes={{1}}, indices_are_sorted=true"
SELECT = K + "s = s32[2] constant({}); z = s32[] constant(7); y = s32[3] select-and-scatter(k, s, z), window={{{}}}, select=ge, scatter={}"  # fmt: skip
# The rule, a program, its input, and an "o" for each element that the rule opens.
CASES = [
    ("reduction_order", REDUCE.format(0, "minus"), [1, 2, 3], "o"),
    ("reduction_order", REDUCE.format(0, "total"), [1, 2, 3], "."),
    ("reduction_order", PICK, [1, 1, 3], "."),
    ("reduction_order", PICK, [3, 1, 3], "o"),
    ("reduction_order", PICK, [1, NAN, 3], "o"),
    ("initial_values", REDUCE.format(5, "total"), [1, 2, 3], "o"),
    ("initial_values", REDUCE.format(0, "total"), [1, 2, 3], "."),
    ("initial_values", REDUCE.format(2, "most"), [1, 2, 3], "."),
    ("initial_values", REDUCE.format(3, "most"), [1, 2, 3], "."),
    ("initial_values", REDUCE.format(4, "most"), [1, 2, 3], "o"),
    ("initial_values", REDUCE.format(3, "product"), [1, 0, 3], "."),
    ("initial_values", f"{K} z = s32[] constant(2); y = s32[3] reduce-window(k, z), window={{size=2 pad=1_0}}, to_apply=most", [1, 0, 3], "oo."),
    ("unstable_ties", SORT.format("false"), [2, 1, 2], ".oo"),
    ("unstable_ties", SORT.format("true"), [2, 1, 2], "..."),
    ("inconsistent_order", SORT.format("true"), [NAN, 0, 0], "ooo"),
    ("inconsistent_order", SORT.format("true"), [1, 0, 0], "..."),
    ("integer_division", f"{K} m = s32[3] constant({{0, -1, -1}}); y = s32[3] divide(k, m)", [1, -(2**31), 5], "oo."),
    ("integer_division", f"{K} m = s32[3] constant({{-1, -1, 2}}); y = s32[3] power(k, m)", [0, 2, 0], "o.."),
    ("power_overflow", f"{K} m = s32[3] constant({{63, 64, 64}}); y = s32[3] power(k, m)", [3, 3, -2], ".oo"),
    ("power_overflow", f"{K} m = s32[3] constant({{64, 64, 65}}); y = s32[3] power(k, m)", [0, 1, -1], "..."),
    ("missing_value", f"{X} y = f8e4m3fn[3] convert(x)", [NAN, 1000, INF], ".oo"),
    ("missing_value", "x = f4e2m1fn[3] parameter(0); y = f4e2m1fn[3] sqrt(x)", [-1, 1, 4], "o.."),
    ("out_of_range_convert", f"{X} y = u8[3] convert(x)", [-0.9, 255.9, 256], "..o"),
    ("out_of_range_convert", f"{X} y = s64[3] convert(x)", [-(2.0**63), 2.0**63, NAN], ".oo"),
    ("out_of_range_convert", "x = c64[3] parameter(0); y = s8[3] convert(x)", [-129, 1000j, INF], "o.o"),
    ("reduced_precision", f"{X} y = f32[3] reduce-precision(x), exponent_bits=5, mantissa_bits=0", [1, NAN, INF], ".o."),
    ("reduced_precision", "x = f8e4m3fn[3] parameter(0); y = f8e4m3fn[3] reduce-precision(x), exponent_bits=3, mantissa_bits=1", [1.25, 2**-8, 64], ".oo"),
    ("imaginary_truth", "x = c64[3] parameter(0); y = pred[3] convert(x)", [0, 1j, 1 + 1j], ".o."),
    ("mixed_product_types", "x = f16[3] parameter(0); y = bf16[3] dot(x, x), lhs_batch_dims={0}, rhs_batch_dims={0}", [2, 257, 3], ".o."),
    ("other_triangle", "x = f32[2,2] parameter(0); y = f32[2,2] cholesky(x), lower=true", [[4, 1], [1, 4]], ".o.."),
    ("narrow_batch_norm", "s = f8e5m2[1] parameter(0); y = f8e5m2[1] batch-norm-inference(s, s, s, s, s), epsilon=0.5, feature_index=0", [1], "o"),
    ("unsorted_indices", GATHER, [2, 1, 0], "ooo"),
    ("unsorted_indices", GATHER, [0, 0, 2], "..."),
    ("unsorted_indices", SCATTER + "total, indices_are_sorted=true", [2, 1, 0], "ooo"),
    ("repeated_indices", SCATTER + "total, unique_indices=true", [1, 1, 2], "ooo"),
    ("repeated_indices", SCATTER + "total, unique_indices=true", [1, 0, 2], "..."),
    ("colliding_updates", SCATTER + "last", [1, 1, 2], ".o."),
    ("colliding_updates", SCATTER + "last", [1, 2, 1], "..."),
    ("colliding_updates", SCATTER + "last", [7, 7, 2], "..."),
    ("colliding_updates", SCATTER + "total", [1, 1, 2], "..."),
    ("colliding_updates", SELECT.format("{1, 2}", "size=2", "last"), [1, 5, 1], ".o."),
    ("colliding_updates", SELECT.format("{2, 2}", "size=2", "last"), [1, 5, 1], "..."),
    ("scatter_arguments", SELECT.format("{7, 2}", "size=2", "last"), [5, 1, 5], "..o"),
    ("scatter_arguments", SELECT.format("{1, 2}", "size=2", "total"), [5, 1, 5], "..."),
    ("partial_window", WINDOWS, [[0], [4]], "....o"),
    ("partial_window", WINDOWS, [[-1], [2]], "o...."),
    ("partial_window", WINDOWS, [[0], [5]], "....."),
    ("window_selection", SELECT.format("{1, 2}", "size=2", "total"), [5, 5, 5], "..."),
    ("window_selection", SELECT.format("{1, 2}", "size=3 pad=0_1", "total").replace("=ge", "=near"), [3, 2, 1], "..."),
    ("window_selection", SELECT.format("{1, 2}", "size=3 pad=0_1", "total").replace("=ge", "=near"), [1, 2, 3], "ooo"),
    ("window_selection", SELECT.format("{1, 2}", "size=3 stride=3 pad=3_0", "total"), [1, 2, 3], "ooo"),
]  # fmt: skip


def opened(module, values, freedoms):
    (result,) = expect(module, one_input(module, values), freedoms).results
    return "".join("o" if error == INF else "." for error in errors(result).ravel())


@pytest.mark.parametrize(("name", "body", "values", "expected"), CASES, ids=[case[0] for case in CASES])
def test_a_rule_opens_these_elements_only_for_a_target_that_picks_it(name, body, values, expected):
    module, rule = hlo(body, HELPERS), TABLE[name]
    assert {i.opcode for i in module.all_instructions()} & set(rule.ops)
    assert opened(module, values, replace(STRICT, open_rules=(rule,))) == expected
    assert "o" not in opened(module, values, STRICT)


def test_every_rule_has_its_ops_a_source_and_a_test():
    assert TABLE.keys() == {name for name, _, _, expected in CASES if "o" in expected}
    assert set(XLA.open_rules) <= set(TABLE.values())
    for name, rule in TABLE.items():
        assert rule.name == name and set(rule.ops) <= OPS.keys()
        assert rule.spec.startswith(("XLA, ", "StableHLO, "))
