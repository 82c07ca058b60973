import numpy as np
import pytest

from compiler.errors import UnsupportedError
from compiler.hlo.parser import parse
from compiler.hlo.printer import print_module
from compiler.hlo.rewrite import rewrite_module
from compiler.hlo.verifier import require_runnable
from compiler.interpreter import interpret
from compiler.passes.pipeline import optimize
from fuzzer.case.inputs import Inputs
from fuzzer.generate.inputs import choose_inputs
from fuzzer.oracle.allowed import errors, value_of
from fuzzer.oracle.freedoms import STRICT
from fuzzer.oracle.judge import expect
from tests.support import hlo, reducer

LIVE = """x = s32[2,4] constant({{1,2,3,4},{5,6,7,8}}); n = s32[] parameter(0); zero = s32[] constant(0)
    d = s32[2,<=4] set-dimension-size(x, n), dimensions={1};"""
CALLEES = f"""{reducer("add", "s32")}
    more {{ p = s32[2,<=4] parameter(0) n = s32[] get-dimension-size(p), dimensions={{1}}
            y = pred[] compare(n, s32[] constant(1)), direction=GT }}
    shrink {{ p = s32[2,<=4] parameter(0) n = s32[] get-dimension-size(p), dimensions={{1}}
              y = s32[2,<=4] set-dimension-size(add(p, p), subtract(n, s32[] constant(1))), dimensions={{1}} }}"""


def live_results(line, *sizes):
    """For each size, the elements that the oracle determines."""
    module = parse(print_module(hlo(LIVE + line, CALLEES)))
    require_runnable(module)
    (result,) = expect(module, Inputs([np.int32(sizes)], len(sizes)), STRICT).results
    return [row[radii == 0].tolist() for row, radii in zip(value_of(result), errors(result), strict=True)]


@pytest.mark.parametrize(
    ("line", "with_three", "with_none"),
    [
        ("y = s32[] get-dimension-size(d), dimensions={1}", [3], [0]),
        ("y = s32[2] reduce(d, zero), dimensions={1}, to_apply=f", [6, 18], [0, 0]),
        ("y = s32[2,<=4] add(d, x)", [2, 4, 6, 10, 12, 14], []),
        ("y = s32[2,<=4] reverse(d), dimensions={1}", [3, 2, 1, 7, 6, 5], []),
        ("y = s32[<=4,2] transpose(d), dimensions={1,0}", [1, 5, 2, 6, 3, 7], []),
        ("y = s32[<=8] reshape(d)", [1, 2, 3, 5, 6, 7], []),
        ("y = s32[1,<=4] slice(d), slice={[1:2], [0:4]}", [5, 6, 7], []),
        ("y = s32[2,<=5] pad(d, zero), padding=0_0x0_1", [1, 2, 3, 0, 5, 6, 7, 0], [0, 0]),
        ("y = s32[2,<=8] concatenate(d, x), dimensions={1}", [1, 2, 3, 1, 2, 3, 4, 5, 6, 7, 5, 6, 7, 8], list(range(1, 9))),
        ("y = s32[2,2] dot(d, d), lhs_contracting_dims={1}, rhs_contracting_dims={1}", [14, 38, 38, 110], [0] * 4),
        ("y = s32[1,<=4] reduce-window(d, zero), window={size=2x2 pad=0_0x1_0}, to_apply=f", [6, 14, 18], []),
        ("y = s32[<=4,2] dynamic-reshape(d, n, s32[] constant(2))", [1, 2, 3, 5, 6, 7], []),
        ("y = s32[2,4] set-dimension-size(d, s32[] constant(4)), dimensions={1}", [1, 2, 3, 5, 6, 7], []),
        ("y = s32[2,<=4] while(d), condition=more, body=shrink", [4, 20], []),
    ],
)  # fmt: skip
def test_an_op_sees_only_the_live_elements(line, with_three, with_none):
    assert live_results(line, 3, 0) == [with_three, with_none]


@pytest.mark.parametrize(
    ("line", "size"),
    [
        ("", 5),
        ("", -1),
        ("y = s32[2,2] dot(d, x), lhs_contracting_dims={1}, rhs_contracting_dims={1}", 3),
        ("y = s32[<=4,<=2] dynamic-reshape(d, n, n)", 1),
    ],
)
def test_inputs_with_sizes_that_break_a_rule_are_not_judged(line, size):
    assert len(live_results(line, size)) == 0
    with pytest.raises(UnsupportedError, match="undefined on these inputs"):
        interpret(hlo(LIVE + line), [np.int32(size)])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("y = s32[2,4] negate(d)", r"negate that has s32\[2,4\] for s32\[2,<=4\]"),
        ("y = s32[2,<=2] slice(d), slice={[0:2], [1:3]}", "slice along a dynamic dimension"),
        ("y = s32[2,<=4] call(x), to_apply=shrink", "call that has"),
        ("y = s32[<=4] parameter(1)", "an argument has a dynamic dimension"),
    ],
)
def test_what_has_no_settled_meaning_is_unsupported(line, message):
    with pytest.raises(UnsupportedError, match=message):
        require_runnable(hlo(LIVE + line, CALLEES))


def test_a_rewrite_that_removes_a_dynamic_size_makes_its_users_static():
    module = hlo(LIVE + "y = s32[2,<=4] negate(d)")
    static = rewrite_module(module, lambda i: i.operands[0] if i.name == "d" else None)
    assert "<=" not in print_module(static)
    with pytest.raises(UnsupportedError, match="for LLVM: set-dimension-size"):
        optimize(module)


def test_the_oracle_refuses_a_program_that_drops_a_dynamic_size():
    module = hlo(LIVE + "y = s32[8] reshape(d)")
    with pytest.raises(UnsupportedError, match="reshape along a dynamic dimension"):
        expect(module, choose_inputs(module, most=1), STRICT)
