"""What four devices get from each collective. The values follow the StableHLO specification."""

import numpy as np
import pytest

from compiler.errors import InvalidHloError, UnsupportedError
from compiler.hlo import builder as b
from compiler.hlo.ir import Module
from compiler.hlo.parser import parse
from compiler.hlo.shape import Shape
from compiler.hlo.spmd.devices import is_partitioned
from compiler.hlo.spmd.partitioned import stacked
from compiler.hlo.spmd.regions import manual_region
from compiler.hlo.spmd.sharding import Mesh, Sharding
from compiler.hlo.spmd.unrolling import on_one_device
from compiler.hlo.types import S32
from compiler.interpreter import interpret
from tests.support import checked, hlo, one_input, reducer

ADD = reducer("add", "s32")
PAIRS = "channel_id=1, replica_groups={{0,1},{3,2}}"
GLOBAL = f"{PAIRS}, use_global_device_ids=true"
X = np.int32([[1, 2], [10, 20], [100, 200], [1000, 2000]])
LOOP = f"""{ADD}
more {{ s = (u32[], s32[2]) parameter(0) k = u32[] get-tuple-element(s), index=0 n = u32[] constant(2) ROOT c = pred[] compare(k, n), direction=LT }}
step {{ s = (u32[], s32[2]) parameter(0) k = u32[] get-tuple-element(s), index=0 one = u32[] constant(1) j = u32[] add(k, one)
  v = s32[2] get-tuple-element(s), index=1 w = s32[2] all-reduce(v), {GLOBAL}, to_apply=f ROOT t = (u32[], s32[2]) tuple(j, w) }}
summed {{ v = s32[2] parameter(0) ROOT w = s32[2] all-reduce(v), {GLOBAL}, to_apply=f }}
negated {{ v = s32[2] parameter(0) ROOT w = s32[2] negate(v) }}"""
GROUP = "p = u32[] partition-id(); two = u32[] constant(2); g = u32[] divide(p, two)"


def on_four_devices(body, before=ADD, header="num_partitions=4"):
    lines = f"x = s32[2] parameter(0); {body}".replace(";", "\n")
    module = parse(f"HloModule m, {header}\n{before}\nENTRY main {{\n{lines}\n}}")
    assert is_partitioned(module)
    return stacked(module)


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        (f"y = s32[2] all-reduce(x), {GLOBAL}, to_apply=f", [[11, 22], [11, 22], [1100, 2200], [1100, 2200]]),
        ("y = s32[2] all-reduce(x), channel_id=1, replica_groups={{0}}, to_apply=f", [[1111, 2222]] * 4),
        (f"y = s32[4] all-gather(x), {GLOBAL}, dimensions={{0}}", [[1, 2, 10, 20]] * 2 + [[1000, 2000, 100, 200]] * 2),
        (f"y = s32[1] reduce-scatter(x), {GLOBAL}, dimensions={{0}}, to_apply=f", [[11], [22], [2200], [1100]]),
        (f"y = s32[2] all-to-all(x), {PAIRS}, dimensions={{0}}", [[1, 10], [2, 20], [2000, 200], [1000, 100]]),
        (
            f"n = s32[2] negate(x); t = (s32[2], s32[2]) all-to-all(x, n), {PAIRS}; y = s32[2] get-tuple-element(t), index=0",
            [[1, 2], [-1, -2], [-1000, -2000], [1000, 2000]],
        ),
        ("y = s32[2] collective-permute(x), channel_id=1, source_target_pairs={{0,3},{3,1}}", [[0, 0], [1000, 2000], [0, 0], [1, 2]]),
        (f"y = s32[2] collective-broadcast(x), {PAIRS}", [[1, 2], [1, 2], [1000, 2000], [1000, 2000]]),
        (f"s = s32[2] all-reduce-start(x), {GLOBAL}, to_apply=f; y = s32[2] all-reduce-done(s)", [[11, 22]] * 2 + [[1100, 2200]] * 2),
        ("y = u32[] partition-id()", [0, 1, 2, 3]),
    ],
)  # fmt: skip
def test_a_collective(body, wanted):
    assert interpret(on_four_devices(body), [X])[0].tolist() == wanted


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        ("y = u32[] replica-id()", [0, 0, 1, 1]),
        ("y = u32[] partition-id()", [0, 1, 0, 1]),
        ("y = s32[2] all-reduce(x), replica_groups={}, to_apply=f", [[101, 202], [1010, 2020]] * 2),
    ],
)
def test_replicas_and_partitions(body, wanted):
    module = on_four_devices(body, header="replica_count=2, num_partitions=2")
    assert interpret(module, [X])[0].tolist() == wanted


def test_groups_may_leave_a_loop_at_different_times():
    body = f"{GROUP}; t = (u32[], s32[2]) tuple(g, x); w = (u32[], s32[2]) while(t), condition=more, body=step; y = s32[2] get-tuple-element(w), index=1"
    module = on_four_devices(body, LOOP)
    assert interpret(module, [X])[0].tolist() == [[22, 44]] * 2 + [[1100, 2200]] * 2
    assert checked("llvm", module, one_input(module, X)).verdict == "agree"


def test_groups_may_take_different_branches():
    body = f"{GROUP}; k = s32[] convert(g); y = s32[2] conditional(k, x, x), branch_computations={{summed, negated}}"
    assert interpret(on_four_devices(body, LOOP), [X])[0].tolist() == [[11, 22]] * 2 + (-X[2:]).tolist()


def gspmd_region(work):
    return hlo(
        f"""x = s32[4] parameter(0), sharding={{devices=[2]<=[2]}}
        tile = s32[2] custom-call(x), custom_call_target="SPMDFullToShardShape", sharding={{manual}}
        y = s32[2] {work}
        z = s32[2] custom-call(y), custom_call_target="SPMDShardToFullShape", sharding={{replicated}}""",
        ADD,
    )


def test_a_replicated_result_must_be_the_same_on_each_device():
    summed = gspmd_region(
        "all-reduce(tile), channel_id=1, replica_groups={{0,1}}, use_global_device_ids=true, to_apply=f"
    )
    assert interpret(summed, [np.int32([1, 2, 3, 4])])[0].tolist() == [4, 6]
    with pytest.raises(UnsupportedError, match="may hold different values"):
        on_one_device(gspmd_region("negate(tile)"))


def test_groups_that_leave_out_a_device_are_refused():
    module = on_four_devices(
        "y = s32[2] all-reduce(x), channel_id=1, replica_groups={{0,1}}, use_global_device_ids=true, to_apply=f"
    )
    with pytest.raises(InvalidHloError, match="each of 4 devices once"):
        on_one_device(module)


def test_a_program_for_one_device_is_given_back():
    module = hlo("x = s32[2] parameter(0), sharding={devices=[2]<=[2]}")
    assert on_one_device(module) is module


def test_devices_cannot_differ_on_an_empty_result():
    mesh = Mesh((2,), ("a",))
    split = Sharding(mesh, (mesh.axes,))
    body = b.computation("body", [Shape(S32, (1,))], lambda x: b.slice_axis(x, 0, 0, 0))
    entry = b.computation("main", [Shape(S32, (2,))], lambda x: manual_region(body, [x], [split], [split]))
    assert on_one_device(Module("m", entry)).result_shapes == [Shape(S32, (0,))]
