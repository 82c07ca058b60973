"""The spellings in XLA's parser, each read, printed and read again."""

import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from compiler.errors import InvalidHloError, LimitError, UnsupportedError
from compiler.hlo import releases
from compiler.hlo.ops import OPS
from compiler.hlo.parser import parse
from compiler.hlo.printer import print_module
from compiler.hlo.rewrite import rewrite_module
from compiler.hlo.types import TYPES, UNSUPPORTED_TYPES
from compiler.hlo.verifier import require_runnable
from compiler.interpreter import Interpreter, interpret
from fuzzer.generate.policy import Scope
from fuzzer.generate.profile import EVEN
from fuzzer.generate.program import generate
from fuzzer.oracle.freedoms import Freedoms
from fuzzer.oracle.judge import expect
from tests.support import NEWEST_JAX_PYTHON, hlo, needs_newest_xla, needs_xla, reducer

X = "x = f32[4] parameter(0);"


def reprinted(module):
    text = print_module(module)
    assert print_module(parse(text)) == text
    return text


def run(body, *arguments, before=""):
    return [x.tolist() for x in interpret(parse(reprinted(hlo(body, before))), arguments)]


@pytest.mark.parametrize(
    "python",
    [pytest.param(sys.executable, marks=needs_xla), pytest.param(NEWEST_JAX_PYTHON, marks=needs_newest_xla)],
    ids=["installed", "newest"],
)
def test_every_opcode_and_type_in_xlas_tables_is_declared(python):
    script = "from jaxlib._hlo import *; print(*HloOpcode.__members__); print(*PrimitiveType.__members__)"
    names, types = map(str.split, subprocess.check_output([python, "-c", script], text=True).splitlines())
    abbreviated = {
        "Clz": "count-leading-zeros", "Cos": "cosine", "Sin": "sine", "Exp": "exponential",
        "Expm1": "exponential-minus-one", "Log1p": "log-plus-one", "OptimizationBarrier": "opt-barrier",
        "PopulationCount": "popcnt", "TopK": "topk",
    }  # fmt: skip
    names = [name.removeprefix("k") for name in names]
    opcodes = {abbreviated.get(name) or re.sub("(?<=.)(?=[A-Z])", "-", name).lower() for name in names}
    assert len(opcodes) > 120 and opcodes <= OPS.keys()
    others = {"tuple", "token", "opaque_type", "primitive_type_invalid"}
    assert set(map(str.lower, types)) <= {*TYPES, *UNSUPPORTED_TYPES, *others}


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("y = f32[2] frobnicate(x), strength=3, to_apply=f", "frobnicate"),
        ("y = f32[] dot(x, x), lhs_contracting={0}", "dot with the attribute lhs_contracting"),
        ("y = f32[4] shuffle(x), dimensions={0}, mode=permute, indices=s32[4]", "shuffle with the attribute"),
        ("y = pred[4] compare(x, x), direction=UNORDERED", "compare with direction=UNORDERED"),
        ("y = f6e2m3fn[4] convert(x)", "convert on f6e2m3fn"),
        ("y = u1[2] constant({1, 0})", "constant on u1"),
        ("y = bf16[4] stochastic-convert(x, x)", "stochastic-convert"),
        ("y = f32[4] frobnicate-start(x)", "frobnicate-start"),
        (
            'y = f32[4] custom-call(x), custom_call_target="Foo", literal=s32[2] {1, 2}',
            'custom-call to "Foo"',
        ),
    ],
)
def test_what_we_do_not_know_is_printed_as_written_and_named_when_run(line, named):
    module = hlo(X + line, reducer("add", "f32"))
    (printed,) = (text.removeprefix("  ROOT ") for text in reprinted(module).splitlines() if " y = " in text)
    assert sorted(printed.split(", ")) == sorted(line.split(", "))
    with pytest.raises(UnsupportedError, match=re.escape(named)):
        require_runnable(module)


@pytest.mark.parametrize(
    ("order", "expected"),
    [
        ("PARTIAL", [False, False, False, False]),
        ("TOTAL", [True, True, True, False]),
        ("WEAK", [False, True, False, False]),
    ],
)
def test_orders_of_comparison(order, expected):
    x, y = np.float32([-0.0, 1, -np.nan, np.nan]), np.float32([0, np.nan, 1, np.nan])
    assert run(
        f"{X} y = f32[4] parameter(1); z = pred[4] compare(x, y), direction=LT, order={order}", x, y
    ) == [expected]


@pytest.mark.parametrize(
    ("written", "groups"),
    [
        ("{}", ()),
        ("{{0,1}, {3,2}}", ((0, 1), (3, 2))),
        ("[2,3]<=[6]", ((0, 1, 2), (3, 4, 5))),
        ("[3,2]<=[2,3]T(1,0)", ((0, 3), (1, 4), (2, 5))),
        ("mesh['a'=2,'b'=3] {'b'}", ((0, 1, 2), (3, 4, 5))),
        ("mesh['a'=2,'b'=3] {'a'}", ((0, 3), (1, 4), (2, 5))),
        ("mesh['a'=2,'b'=2] {'b','a'}", ((0, 2, 1, 3),)),
        ("mesh['a'=2,'b'=1] {'b'}", ((0,), (1,))),
        ("mesh['a'=4] {'a':(1)2}", ((0, 2), (1, 3))),
        ("mesh['a'=4] {'a':(2)2}", ((0, 1), (2, 3))),
        ("mesh['a'=2,'b'=2], device_ids=(3,2,1,0) {'b'}", ((3, 2), (1, 0))),
        ("mesh['a'=2,'b'=2], device_ids=([2,2]T(1,0)) {'b'}", ((0, 2), (1, 3))),
    ],
)
def test_every_form_of_replica_groups(written, groups):
    module = hlo(f"{X} y = f32[4] all-reduce(x), replica_groups={written}, to_apply=f", reducer("add", "f32"))
    assert module.entry.root.attrs["replica_groups"].groups == groups
    assert not groups or f"replica_groups={written}," in reprinted(module)
    older = parse(print_module(releases.without(module, releases.newer_features(module))))
    assert "mesh" not in print_module(older) and older.entry.root.attrs["replica_groups"].groups == groups


@pytest.mark.parametrize(
    "written", ["[2,2]<=[5]", "mesh['a'=2] {'b'}", "[99999999999,9]<=[899999999991]", "{0}"]
)
def test_bad_replica_groups_get_a_message(written):
    with pytest.raises(InvalidHloError, match="replica_groups must be"):
        hlo(f"{X} y = f32[4] all-gather(x), dimensions={{0}}, replica_groups={written}")


def test_a_subclass_can_give_a_custom_call_a_meaning():
    class Doubling(Interpreter):
        def external(self, i, operands):
            return np.concatenate([operands[0]] * 2, axis=1)

    module = hlo(f'{X} y = f32[8] custom-call(x), custom_call_target="Twice"')
    with pytest.raises(UnsupportedError, match="Twice"):
        require_runnable(module)
    require_runnable(module, provided=lambda i: True)
    assert Doubling().run(module, [np.float32([[1, 2, 3, 4]])], 1)[0].tolist() == [[1, 2, 3, 4] * 2]


def test_what_matters_to_a_partitioner_or_a_scheduler_is_kept():
    header = "input_output_alias={ {}: (0, {}, may-alias) }, num_partitions=2"
    module = parse(f"""HloModule m, {header}
        ENTRY e {{
          x = f32[4] parameter(0), sharding={{devices=[2]<=[2]}}
          %s2 = f32[4] negate(x)
          gone = f32[4] copy(x)
          y = f32[4] add(s2, gone), control-predecessors={{%s2, gone}}
        }}""")
    text = reprinted(module)
    assert header in text and "sharding={devices=[2]<=[2]}" in text and module.num_partitions == 2
    assert "control-predecessors={s2.1, gone}" in text
    shorter = rewrite_module(module, lambda i: i.operands[0] if i.opcode == "copy" else None)
    assert "control-predecessors={s2.1}" in reprinted(shorter)


def test_computations_and_instructions_may_be_written_in_place():
    body = f"""{X} half = f32[] constant(0.5)
        y = f32[4] call(negate(multiply(x, f32[4] broadcast(half)))), to_apply={{ x = f32[4] parameter(0) y = abs(x) }}
        z = f32[4] conditional(s32[] constant(1), x, y), branch_computations={{
          {{ x = f32[4] parameter(0) }}, {{ x = f32[4] parameter(0) y = add(x, x) }} }}"""
    assert run(body, np.float32([1, -2, 3, 4])) == [[1, 2, 3, 4]]
    with pytest.raises(LimitError, match="nest"):
        hlo(f"{X} y = {'negate(' * 5000}x{')' * 5000}")
    with pytest.raises(LimitError, match="nest"):
        hlo(f"y = f32[] {'call(), to_apply={ y = f32[] ' * 200}constant(1){'}' * 200}")


@pytest.mark.parametrize(
    "lines",
    [
        "s = ((f32[4]), f32[4], u32[]) reverse-start(x), dimensions={0}; y = f32[4] reverse-done(s)",
        's = ((f32[4]), f32[4]) async-start(x), calls=f, async_execution_thread="t"; '
        "u = ((f32[4]), f32[4]) async-update(s); y = f32[4] async-done(u)",
        "r = f32[4] call(x), to_apply=f; s = (f32[4], f32[4], u32[]) copy-start(r); y = f32[4] copy-done(s)",
        "r = f32[4] call(x), to_apply=f; t = token[] after-all(); y = f32[4] add-dependency(r, t)",
        'r = f32[4] call(x), to_apply=f; y = f32[4] domain(r), domain={kind="sharding"}',
    ],
)
def test_ops_that_only_order_work(lines):
    callee = "f { p = f32[4] parameter(0) r = f32[4] reverse(p), dimensions={0} }"
    assert run(X + lines, np.float32([1, 2, 3, 4]), before=callee) == [[4, 3, 2, 1]]


ROWS = "a = f32[3,2] constant({{1,2},{3,4},{5,6}}); g = s32[2] constant({1,1});"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("a = s32[5] iota(), iota_dimension=0; y = shuffle(a), dimensions={0}, mode=rotate, shifts={-3}", [2, 3, 4, 0, 1]),
        (
            "a = f32[4] constant({1.5, -2.5, -2.5, 300}); r = u32[4] constant({0, 2147483648, 2147483647, 0});"
            "y = s8[4] stochastic-convert(a, r)",
            [2, -2, -3, 127],
        ),
        (
            f"{ROWS} m = f32[2,2,1] constant({{{{{{1}},{{1}}}},{{{{10}},{{10}}}}}}); y = f32[3,1] ragged-dot(a, m, g),"
            "lhs_contracting_dims={1}, rhs_contracting_dims={1}, lhs_ragged_dims={0}, rhs_group_dims={0}",
            [[3], [70], [0]],
        ),
        (
            f"{ROWS} v = f32[3] constant({{1,10,100}}); y = f32[2,2] ragged-dot(a, v, g),"
            "lhs_contracting_dims={0}, rhs_contracting_dims={0}, lhs_ragged_dims={0}",
            [[1, 2], [30, 40]],
        ),
        (
            "a = bf16[4] constant({1,2,3,4}); s = bf16[2] constant({1,10}); t = bf16[] constant(2);"
            "y = f32[] scaled-dot(a, a, s, t), lhs_contracting_dims={0}, rhs_contracting_dims={0}",
            510,
        ),
        ("a = s64[2] constant({-4611686018427387904, 5}); b = s64[2] constant({12, -1}); y = mulhi(a, b)", [-3, -1]),
        ("a = s4[2] constant({-8, 7}); y = mulhi(a, a)", [4, 3]),
    ],
)  # fmt: skip
def test_values_of_the_newer_ops(body, expected):
    assert run(body) == [expected]


@pytest.mark.parametrize(
    ("algorithm", "state", "words"),
    [  # the known answers that come with Random123, for a key and a counter of zero
        ("rng_three_fry", 2, [0x6B200159, 0x99BA4EFE]),
        ("rng_philox", 3, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
    ],
)
def test_random_bits(algorithm, state, words):
    body = f"s = u64[{state}] parameter(0); y = (u64[{state}], u32[{len(words)}]) rng-bit-generator(s), algorithm={algorithm}"
    assert run(body, np.zeros(state, np.uint64)) == [[0, 1, 0][:state], words]


def test_an_older_release_gets_the_same_values_in_older_words():
    seen, fusing = set(), Freedoms(contract=True, library_ulps=20)
    moves = {"library": 9, "fma": 1, "mulhi": 1, "weak_compare": 1, "roll": 1, "dot_variant": 1, "convert": 1}
    for seed in range(150):
        program = generate(seed, Scope(replace(EVEN, moves=moves, kept_moves=(1,))))
        if features := releases.newer_features(program.module):
            older, inputs = releases.without(program.module, features), program.expectation.inputs
            assert not releases.newer_features(older)
            allowed = expect(program.module, inputs, fusing)
            assert not allowed.wrong_rows(
                Interpreter().run(older, allowed.inputs.arrays, allowed.inputs.count)
            ).any(), seed
            seen |= features
    assert {"fma", "mulhi", "exp2", "log2", "weak-compare"} <= seen
    assert all(releases.newer_features(releases.probe(feature)) == {feature} for feature in seen)
