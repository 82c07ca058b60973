"""The interpreter of IREE's MLIR, and the search for the pass that made it wrong."""

import json

import pytest

from fuzzer.generate.inputs import choose_inputs
from fuzzer.oracle.judge import expect
from fuzzer.targets.iree.freedoms import IREE
from fuzzer.targets.iree.replay import Dump, Replay
from fuzzer.targets.iree.settings import IreeSettings
from fuzzer.targets.trial import Trial
from fuzzer.triage.catalogue import case_path
from tests.support import fuzz, hlo, one_input, reducer

ADD = reducer("add", "s32")
LESS = "less { a = s32[] parameter(0) b = s32[] parameter(1) ROOT c = pred[] compare(a, b), direction=LT }"
LOOP = """
small { s = s32[] parameter(0) n = s32[] constant(100) ROOT c = pred[] compare(s, n), direction=LT }
grow { s = s32[] parameter(0) n = s32[] constant(37) ROOT t = s32[] add(s, n) }"""
PROGRAMS = {
    "dot": ("x = f32[3,5] parameter(0); y = f32[3,3] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={1}; z = f32[3,3] tanh(y)", ""),
    "window": ("x = s32[9] parameter(0); z = s32[] constant(0); y = s32[5] reduce-window(x, z), window={size=3 stride=2 pad=1_1}, to_apply=f", ADD),
    "integers": ("x = s8[16] parameter(0); y = s8[16] parameter(1); s = s8[16] shift-right-arithmetic(x, y); u = u8[16] convert(s); c = u8[16] count-leading-zeros(u); f = bf16[16] convert(c)", ""),
    "slices": ("x = s32[4,6] parameter(0); i = s32[] parameter(1); d = s32[2,3] dynamic-slice(x, i, i), dynamic_slice_sizes={2,3}; r = s32[2,3] reverse(d), dimensions={1}; c = s32[4,3] concatenate(d, r), dimensions={0}", ""),
    "sort": ("x = s32[3,7] parameter(0); y = s32[3,7] sort(x), dimensions={1}, to_apply=less", LESS),
    "scatter": ("x = s32[4,2] parameter(0); i = s32[3,1] constant({{2},{0},{2}}); u = s32[3,2] parameter(1); y = s32[4,2] scatter(x, i, u), update_window_dims={1}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=f", ADD),
    "loop": ("x = s8[] parameter(0); y = s32[] convert(x); z = s32[] while(y), condition=small, body=grow", LOOP),
}  # fmt: skip


def replay_of(target, module, inputs):
    return Replay(target.runner, Trial(module, IreeSettings(opt=3), inputs)), expect(module, inputs, IREE)


@pytest.mark.parametrize("name", PROGRAMS)
def test_right_ir_is_read_as_right(iree, name):
    module = hlo(*PROGRAMS[name])
    replay, expectation = replay_of(iree, module, choose_inputs(module, most=1))
    for phase in ("input", "dispatch-creation"):
        assert not replay.read(replay.dumps_through(phase)[-1], expectation).is_wrong


def test_the_first_wrong_dump_is_found_past_those_that_cannot_be_read(iree):
    module = hlo("x = s32[3] parameter(0); y = s32[3] parameter(1); z = s32[3] add(x, y)")
    replay, expectation = replay_of(iree, module, one_input(module, [1, 2, 3], [4, 5, 6]))
    right = replay.dumps_through("input")[-1].text
    wrong, unknown = (right.replace("arith.addi", op) for op in ("arith.subi", "arith.ceildivsi"))
    texts = [right, right, right, unknown, wrong, wrong, wrong]
    before, after, unread = replay.first_wrong(
        [Dump(str(k), text) for k, text in enumerate(texts)], expectation
    )
    assert (before.pass_name, after.pass_name, unread) == ("2", "4", 1)


@pytest.mark.parametrize(
    ("name", "status", "culprit", "detail"),
    [
        ("iree_unsigned_dot_sign_extends", 1, "import", "import changes the value of the result"),
        ("iree_scatter_out_of_bounds", 1, "import", "undefined behaviour"),
        ("iree_narrow_negative_index", 0, None, "No pass changes the result"),  # code generation is at fault
    ],
)
def test_the_replay_command_names_the_pass(iree, tmp_path, name, status, culprit, detail):
    if iree.version != "3.14.0":
        pytest.skip("these are the bugs of IREE 3.14.0")
    found = json.loads(
        fuzz("replay", case_path(name), "--json", "--trace-dir", tmp_path, status=status).stdout
    )
    assert found["pass"] == culprit and detail in found["detail"]
    assert found["passes"][:2] == ["input", "import"] and len(found["passes"]) > 3
