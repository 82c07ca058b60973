"""Copies, the schedule, and the reuse of buffers."""

import pytest

from compiler.codegen.emitter import emit
from compiler.codegen.style import Style
from compiler.hlo import builder as b
from compiler.hlo.ir import Module
from compiler.hlo.shape import Shape
from compiler.hlo.types import F32, S32
from compiler.passes.op_expander import put
from compiler.passes.pipeline import OPTIONAL_PASSES, optimize

ARRAY = Shape(F32, (256,))


def compiled(body, *passes):
    module = Module("example", b.computation("main", [ARRAY], body))
    return module, optimize(module, set(OPTIONAL_PASSES) - set(passes))


def updated(x):
    return put(x, 0, b.scalar(3, S32), b.scalar(7, F32))


def twice_updated(x):
    return updated(updated(b.make("negate", x)))


def still_needed(x):
    negated = b.make("negate", x)
    return b.make("add", updated(negated), negated)


def read_in_a_loop(x):
    return b.counted_loop(S32, 3, [b.make("abs", x), x], lambda _, y, x: [b.make("add", y, x), x])[0]


@pytest.mark.parametrize(
    ("body", "inserted", "left"),
    [(updated, 1, 1), (twice_updated, 2, 0), (still_needed, 1, 1), (read_in_a_loop, 2, 0)],
)
def test_copies_are_inserted_and_stay_only_where_needed(body, inserted, left, assert_compiles_right):
    for passes, wanted in (((), inserted), (("copy-elision",), left)):
        module, result = compiled(body, *passes)
        assert sum(i.opcode == "copy" and i.shape == ARRAY for i in result.all_instructions()) == wanted
        assert_compiles_right(module, passes_only=passes or ("none",))


def arena_bytes(module):
    return emit(module, Style(stack_bytes=0)).buffers.arena_bytes


def test_the_scheduler_finishes_with_one_array_before_it_makes_the_next(assert_compiles_right):
    def comb(x):
        total = b.make("negate", x)
        for _ in range(8):  # depth first from the left, all eight are made before the first sum
            total = b.make("add", b.make("abs", x), total)
        return total

    module, scheduled = compiled(comb, "memory-scheduler")
    assert arena_bytes(compiled(comb)[1]) >= 9 * ARRAY.bytes
    assert arena_bytes(scheduled) == 3 * ARRAY.bytes
    assert_compiles_right(module, passes_only=("memory-scheduler",))


def test_a_chain_takes_turns_between_two_buffers():
    def chain(x):
        for _ in range(20):
            x = b.make("negate", x)
        return x

    assert arena_bytes(compiled(chain)[1]) == 2 * ARRAY.bytes
