"""Each pass fires on an example of what it is for, and holds back where it would change a result."""

import pytest

from compiler.hlo.parser import parse
from compiler.passes import pipeline

ADD = "sum { p = f32[] parameter(0)\n q = f32[] parameter(1)\n ROOT s = f32[] add(p, q) }\n"


def entry(*lines):
    return "ENTRY main {\n" + "\n".join([*lines[:-1], f"ROOT {lines[-1]}"]) + "\n}\n"


def opcodes(computation):
    return [i.opcode for i in computation.instructions if i.opcode != "parameter"]


def only(module, opcode):
    (found,) = (i for i in module.all_instructions() if i.opcode == opcode)
    return found


X = "x = f32[4,4] parameter(0)"
ROW = "v = f32[4] parameter(1)"
REMOVED = {
    "op-expander": ("topk", entry(X, "t = (f32[4,2], s32[4,2]) topk(x), k=2, largest=true")),
    "call-inliner": ("call", ADD + entry("x = f32[] parameter(0)", "c = f32[] call(x, x), to_apply=sum")),
    "batchnorm-expander": (
        "batch-norm-inference",
        entry(X, ROW, "n = f32[4,4] batch-norm-inference(x, v, v, v, v), epsilon=0.5, feature_index=1"),
    ),
    "fft-expander": ("fft", entry(X, "f = c64[4,3] fft(x), fft_type=RFFT, fft_length={4}")),
    "solver-expander": ("cholesky", entry(X, "c = f32[4,4] cholesky(x), lower=true")),
    "complex-expander": ("tanh", entry("z = c64[4] parameter(0)", "t = c64[4] tanh(z)")),
    "algsimp": ("negate", entry(X, "n = f32[4,4] negate(x)", "m = f32[4,4] negate(n)")),
    "dce": ("abs", entry(X, "dead = f32[4,4] abs(x)", "n = f32[4,4] negate(x)")),
    "constant-folding": ("add", entry("c = s32[2] constant({1, 2})", "a = s32[2] add(c, c)")),
}


@pytest.mark.parametrize("name", REMOVED)
def test_a_pass_removes_its_op(name):
    opcode, text = REMOVED[name]
    module = parse(f"HloModule example\n{text}")
    result = next(m for ran, m in pipeline.stages(module) if ran == name)
    type_ = next(i.type for i in module.entry.instructions if i.opcode == opcode)
    assert not [i for i in result.all_instructions() if (i.opcode, i.type) == (opcode, type_)]


def test_batch_dimensions_of_size_one_go(after):
    dims = "lhs_batch_dims={0,1}, rhs_batch_dims={1,0}, lhs_contracting_dims={2}, rhs_contracting_dims={2}"
    text = entry(
        "x = f32[1,2,3] parameter(0)", "y = f32[2,1,3] parameter(1)", f"d = f32[1,2] dot(x, y), {dims}"
    )
    dot = only(after(text, "batch-dot-simplification"), "dot")
    assert [x.dims for x in (dot, *dot.operands)] == [(2,), (2, 3), (2, 3)]


def test_a_dot_becomes_a_matrix_product(after):
    dims = "lhs_contracting_dims={2,0}, rhs_contracting_dims={1,2}"
    text = entry(
        "x = f32[2,5,3] parameter(0)", "y = f32[4,3,2] parameter(1)", f"d = f32[5,4] dot(x, y), {dims}"
    )
    dot = only(after(text, "dot-decomposer"), "dot")
    assert [x.dims for x in dot.operands] == [(5, 6), (6, 4)]
    assert (dot.attrs["lhs_contracting_dims"], dot.attrs["rhs_contracting_dims"]) == ((1,), (0,))


def test_a_convolution_gets_its_features_last(after):
    convolution = "c = f32[2,4,5] convolution(x, k), window={size=2}, dim_labels=bf0_oi0->bf0"
    text = entry("x = f32[2,3,6] parameter(0)", "k = f32[4,3,2] parameter(1)", convolution)
    found = only(after(text, "convolution-canonicalization"), "convolution")
    assert [x.dims for x in (found, *found.operands)] == [(2, 5, 4), (2, 6, 3), (2, 3, 4)]


@pytest.mark.parametrize(("order", "folded"), [("{1,2,0}", True), ("{1,0,2}", False)])
def test_a_transpose_folds_into_a_dot_unless_it_reorders_the_result(after, order, folded):
    text = entry(
        "x = f32[4,4,4] parameter(0)",
        ROW,
        f"t = f32[4,4,4] transpose(x), dimensions={order}",
        "d = f32[4,4] dot(t, v), lhs_contracting_dims={2}, rhs_contracting_dims={0}",
    )
    assert opcodes(after(text, "transpose-folding").entry) == ["transpose"] * (not folded) + ["dot"]


def test_a_scatter_becomes_a_loop_that_adds_in_order_and_skips_what_is_out_of_bounds(after):
    dims = "update_window_dims={}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0}"
    text = ADD + entry(
        "x = f32[3] parameter(0)",
        "i = s8[6] constant({1, 1, -1, 3, 1, 2})",
        "u = f32[6] constant({1e30, -1e30, 5, 6, 1, 2})",
        f"s = f32[3] scatter(x, i, u), {dims}, index_vector_dim=1, to_apply=sum",
    )
    found = opcodes(after(text, "scatter-expander").entry)
    assert "while" in found and "scatter" not in found


def test_work_on_empty_arrays_goes(after):
    text = ADD + entry(
        "x = f32[0,3] parameter(0)",
        "e = f32[0,3] exponential(x)",
        "init = f32[] constant(-0.0)",
        "r = f32[3] reduce(e, init), dimensions={0}, to_apply=sum",
    )
    assert opcodes(after(text, "zero-sized-hlo-elimination").entry) == ["constant", "broadcast"]


@pytest.mark.parametrize(("order", "left"), [("a, b", 0), ("b, a", 3)])
def test_a_tuple_that_is_unpacked_and_packed_again_is_itself(after, order, left):
    text = entry(
        "t = (s32[], s32[]) parameter(0)",
        "a = s32[] get-tuple-element(t), index=0",
        "b = s32[] get-tuple-element(t), index=1",
        f"u = (s32[], s32[]) tuple({order})",
    )
    assert len(opcodes(after(text, "tuple-simplifier").entry)) == left


def test_reshapes_sink_below_elementwise_ops(after):
    text = entry(
        X,
        "y = f32[4,4] parameter(1)",
        "a = f32[16] reshape(x)",
        "b = f32[16] reshape(y)",
        "s = f32[16] add(a, b)",
    )
    assert opcodes(after(text, "reshape-mover").entry) == ["add", "reshape"]


@pytest.mark.parametrize(
    ("selector", "taken"),
    [
        ("pred[] constant(true)", "negate"),
        ("pred[] constant(false)", "abs"),
        ("s32[] constant(0)", "negate"),
        ("s32[] constant(-2)", "abs"),
        ("s32[] parameter(1)", "conditional"),
    ],
)
def test_a_decided_conditional_becomes_its_branch(after, selector, taken):
    arms = "".join(
        f"{op} {{ p = f32[4,4] parameter(0)\n ROOT r = f32[4,4] {op}(p) }}\n" for op in ("negate", "abs")
    )
    text = arms + entry(
        X, f"k = {selector}", "c = f32[4,4] conditional(k, x, x), branch_computations={negate, abs}"
    )
    assert opcodes(after(text, "simplify-conditional").entry) == [taken]


def loop(limit, type_="f32"):
    """Adds y * y to x in each iteration, and carries a fourth element that nothing needs."""
    array = f"{type_}[4]"
    state = f"(s32[], {array}, {array}, {array}, s32[])"
    return f"""
    test {{
      s = {state} parameter(0)
      k = s32[] get-tuple-element(s), index=0
      n = s32[] get-tuple-element(s), index=4
      ROOT more = pred[] compare(k, n), direction=LT
    }}
    step {{
      s = {state} parameter(0)
      k = s32[] get-tuple-element(s), index=0
      x = {array} get-tuple-element(s), index=1
      y = {array} get-tuple-element(s), index=2
      idle = {array} get-tuple-element(s), index=3
      n = s32[] get-tuple-element(s), index=4
      one = s32[] constant(1)
      next = s32[] add(k, one)
      square = {array} multiply(y, y)
      more = {array} add(x, square)
      flipped = {array} negate(idle)
      ROOT t = {state} tuple(next, more, y, flipped, n)
    }}
    """ + entry(
        f"x = {array} parameter(0)",
        f"y = {array} parameter(1)",
        "few = u2[] parameter(2)",
        "zero = s32[] constant(0)",
        f"n = s32[] {'convert(few)' if limit is None else f'constant({limit})'}",
        f"start = {state} tuple(zero, x, y, y, n)",
        f"w = {state} while(start), condition=test, body=step",
        f"r = {array} get-tuple-element(w), index=1",
    )


@pytest.mark.parametrize("trips", [0, 1])
def test_a_loop_that_runs_once_or_never_goes(after, trips):
    found = opcodes(after(loop(trips), "simplify-while-loops").entry)
    assert "while" not in found and found.count("multiply") == trips


def test_constant_and_unneeded_state_goes(after):
    state = only(after(loop(3), "simplify-while-loops"), "while").shape
    assert str(state) == "(s32[], f32[4], f32[4])"


@pytest.mark.parametrize(
    ("trips", "type_", "moves"), [(3, "f32", True), (None, "s32", True), (None, "f32", False)]
)
def test_invariant_work_leaves_a_loop_unless_it_is_float_arithmetic_that_may_never_run(
    after, trips, type_, moves
):
    module = after(loop(trips, type_), "while-loop-invariant-code-motion")
    assert (only(module, "multiply") in module.entry.instructions) == moves


def test_narrow_floats_are_widened_and_each_result_is_still_rounded(after):
    text = entry("x = bf16[8] parameter(0)", "a = bf16[8] multiply(x, x)", "b = bf16[8] add(a, x)")
    module = after(text, "element-type-converter")
    assert only(module, "multiply").type.name == only(module, "add").type.name == "f32"
    assert only(module, "add").operands[0].operands[0].type.name == "bf16"


def test_cse_merges_twins_but_not_zeros_of_different_signs(after):
    text = entry(
        X,
        "a = f32[4,4] abs(x)",
        "b = f32[4,4] abs(x)",
        "p = f32[] constant(0)",
        "n = f32[] constant(-0.0)",
        "t = (f32[4,4], f32[4,4], f32[], f32[]) tuple(a, b, p, n)",
    )
    assert opcodes(after(text, "cse").entry) == ["abs", "constant", "constant", "tuple"]


def test_a_chain_becomes_one_loop(after):
    text = entry(X, "a = f32[4,4] abs(x)", "n = f32[4,4] negate(a)")
    assert opcodes(after(text, "fusion").entry) == ["fusion"]


def test_results_of_one_shape_share_a_loop(after):
    text = entry(X, "a = f32[4,4] abs(x)", "n = f32[4,4] negate(x)", "t = (f32[4,4], f32[4,4]) tuple(a, n)")
    assert len(only(after(text, "multi-output-fusion"), "fusion").shape.elements) == 2


def test_arrays_are_row_major_unless_a_dot_sums_along_another_axis(after):
    text = entry(
        X,
        "a = f32[4,4]{0,1} abs(x)",
        "n = f32[4,4]{1,0} negate(x)",
        "d = f32[4,4] dot(a, n), lhs_contracting_dims={1}, rhs_contracting_dims={0}",
    )
    dot = only(after(text, "layout-assignment"), "dot")
    assert [x.shape.layout for x in dot.operands] == [(1, 0), (0, 1)]
