"""Each promise, once broken, traps; and the emitter breaks none."""

from random import Random

import numpy as np
import pytest
from hypothesis import given

from compiler.codegen.checked import BROKEN_PROMISE, CheckedFunction
from compiler.codegen.function import Pointer, Unit
from compiler.codegen.style import Style
from compiler.codegen.values import constant
from compiler.hlo.shape import Shape
from compiler.hlo.types import S32
from compiler.toolchain.frames import FrameLayout
from compiler.toolchain.options import NO_PASSES, LlvmOptions
from fuzzer.generate.strategies import programs
from fuzzer.targets.llvm.runner import Harness
from fuzzer.targets.registry import open_target
from fuzzer.targets.result import Verdict, judge
from fuzzer.targets.trial import Ending, Trial
from tests.support import examples

A, B = Pointer("%a", 16), Pointer("%b", 16)


def i8(number):
    return constant("i8", number)


def run(emit, offsets=(64, 192)):
    unit = Unit()
    f = CheckedFunction(unit, Style(), [A, B])
    emit(f)
    layout = FrameLayout([Shape(S32, (4,))], [Shape(S32, (4,))], offsets, (16, 16), 320)
    build = Harness(unit.text(f.text()), layout, layout.pack([np.zeros((1, 4), np.int32)], 1), 1)
    return open_target("llvm").runner.run_harnesses([build], LlvmOptions(opt=0, passes=NO_PASSES))[0]


@pytest.mark.parametrize(
    ("promise", "emit", "kept", "broken"),
    [
        ("nsw on add", lambda f, n: f.binary("add", i8(100), n, "nsw"), 27, 28),
        ("nuw on mul", lambda f, n: f.binary("mul", i8(100), n, "nuw"), 2, 3),
        ("shift range", lambda f, n: f.binary("shl", constant("i8", 1, 4), n), 7, 8),
        ("division by zero", lambda f, n: f.binary("udiv", i8(1), n), 1, 0),
        ("division overflow", lambda f, n: f.binary("srem", i8(n), -1), -127, -128),
        ("nnan", lambda f, n: f.binary("fadd", constant("float", 1), n, "fast"), 1, np.nan),
        ("ninf", lambda f, n: f.binary("fdiv", constant("float", 1), n, "fast"), 2, 0),
        ("range of fptosi to i8", lambda f, n: f.cast("fptosi", constant("float", n), "i8"), -128.5, 128),
        ("inbounds", lambda f, n: f.address(A, "i32", 4, constant("i32", n)), 3, 4),
        ("inbounds", lambda f, n: f.address(A, "i32", 4, constant("i32", n), 2), 2, -1),
        ("align", lambda f, n: f.load("i32", f.address(A, "i8", 1, constant("i64", n)), 4), 4, 2),
    ],
)
def test_a_broken_promise_traps(promise, emit, kept, broken):
    assert run(lambda f: emit(f, kept)).ending is Ending.RAN
    assert run(lambda f: emit(f, broken)).detail == BROKEN_PROMISE + promise


@pytest.mark.parametrize(("offsets", "promise"), [((64, 64), "noalias"), ((64, 200), "align")])
def test_broken_promises_about_arguments_trap(offsets, promise):
    assert run(lambda f: None, offsets).detail == BROKEN_PROMISE + promise


@pytest.mark.parametrize(
    ("pointer", "offset", "place"), [("%b", 16, "byte 16 of out0"), ("%a", 0, "byte 0 of arg0")]
)
def test_guards_catch_a_stray_write(pointer, offset, place):
    outcome = run(
        lambda f: f.store(i8(1), f.emit("ptr", f"getelementptr i8, ptr {pointer}, i64 {offset}").ref, 1)
    )
    assert place in outcome.detail


def test_a_missing_symbol_is_our_error():
    outcome = run(lambda f: f.store(f.call("no_such_function", "i8", i8(1)), "%b", 1))
    assert outcome.ending is Ending.OUR_FAULT and "cannot be linked" in outcome.detail


@examples(250)
@given(programs())
def test_every_style_is_defined_and_right(program):
    target, rng = open_target("llvm"), Random(program.module.name)
    trial = Trial(
        program.module,
        target.tailor(rng, {}, program.module, [target.resolve({})])[0],
        program.expectation.inputs,
    )
    result = judge(trial, program.expectation, target.runner.run_checked(trial))
    assert result.verdict is Verdict.AGREE, result.describe()
