import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from compiler.errors import LimitError
from compiler.hlo import builder as b
from compiler.hlo.ir import Module
from compiler.hlo.parser import parse
from compiler.hlo.shape import Shape
from compiler.hlo.types import BF16, F32, S8, S32
from compiler.interpreter import interpret
from fuzzer.check.check import check
from fuzzer.check.model.pieces import flattened
from fuzzer.check.model.plausible import plausible_inputs
from fuzzer.check.model.rounding import Rounder
from fuzzer.check.model.source import source_lines
from fuzzer.check.model.subject import Subject
from fuzzer.check.sweep import check_case
from fuzzer.reduce.suspicion import pursue
from fuzzer.targets.result import Verdict
from fuzzer.targets.settings import Settings
from fuzzer.targets.trial import Trial
from tests.fuzzer.check.models import Rewriting, dot, layers, model, scaled


def worst(target, case):
    return check_case(target, case, [Settings()]).worst


def opcodes(result):
    return {i.opcode for i in result.trial.module.all_instructions()}


def sine(h):
    return b.make("sine", h)


def square(h):
    return b.full(0.1, Shape(h.type, (h.dims[1], h.dims[1])))


def looped(h):
    return b.counted_loop(S32, 5, [h], lambda _, x: [b.make("add", b.make("tanh", x), sine(x))])[0]


def in_branch(h):
    branches = [b.computation(name, [h.shape], body) for name, body in (("yes", sine), ("no", lambda x: x))]
    test = b.compare("GT", b.total(b.make("abs", h), (0, 1)), b.scalar(0, h.type))
    return b.make("conditional", test, h, h, true_computation=branches[0], false_computation=branches[1])


def in_nested_loops(h):
    return b.counted_loop(S32, 2, [h], lambda _, x: [in_branch(looped(x))])[0]


def test_a_healthy_model_agrees_in_two_compiles_and_says_how_sharply():
    case, target = model(sine), Rewriting()
    assert check(target, Trial(case.module, Settings(), case.inputs)).counts.exact == 0
    target.compiles = 0
    result = worst(target, case)
    assert (result.verdict, target.compiles) == (Verdict.AGREE, 2)
    assert 1e-7 < result.resolution < 1e-4


def test_an_error_of_the_stated_resolution_is_seen():
    case = model(end=lambda h, w: b.make("negate", layers(h, w)))
    resolution = worst(Rewriting(), case).resolution
    assert worst(Rewriting(scaled("negate", 1 + 1.5 * resolution)), case).verdict is Verdict.WRONG


@pytest.mark.parametrize("middle", [sine, looped, in_branch, in_nested_loops])
@pytest.mark.parametrize(("type_", "factor"), [(F32, 1.001), (BF16, 1.05)])
def test_one_op_that_is_off_is_proved_wrong(middle, type_, factor):
    case = model(middle, type_)
    assert worst(Rewriting(), case).verdict is Verdict.AGREE
    result = worst(target := Rewriting(scaled("sine", factor)), case)
    assert result.verdict is Verdict.WRONG and result.whole.module is case.module
    assert "sine" in opcodes(result) and result.trial.module.instruction_count <= 6
    assert check(target, result.trial).verdict is Verdict.WRONG


def test_a_fault_that_is_damped_below_the_noise_is_proved():
    case = model(
        lambda h: b.make("add", h, b.make("multiply", dot(sine(h), square(h)), b.full(1e-7, h.shape)))
    )
    result = worst(Rewriting(scaled("sine", 1.001)), case)
    assert result.verdict is Verdict.WRONG and "within their rounding noise" in result.effect


def test_a_nudge_past_the_edge_of_a_domain_does_not_blur_the_results():
    def near_the_pole(h):
        below_one = b.make("multiply", b.make("tanh", h), b.full(0.99, h.shape))
        return b.make("log", b.make("subtract", b.full(1 - 2**-8, h.shape), below_one))

    result = worst(Rewriting(), model(near_the_pole, BF16))
    assert (result.verdict, result.counts.undetermined) == (Verdict.AGREE, 0)


def test_a_loop_that_outruns_the_limit_is_given_up_without_running_its_body(monkeypatch):
    def counted(trips):
        def loop(x):
            return b.counted_loop(S32, trips, [x], lambda _, y: [sine(y)])[0]

        module = Module("m", b.computation("main", [Shape(F32, (20_000,))], loop))
        return Subject(module, [np.ones(20_000, "f4")], steps=500)

    sines, evaluate = [], Rounder.evaluate
    monkeypatch.setattr(
        Rounder, "evaluate", lambda self, i, x: sines.append(i.opcode) or evaluate(self, i, x)
    )
    with pytest.raises(LimitError):
        _ = counted(1000).trace
    assert sines.count("sine") < 10
    assert list(counted(20).trace.trip_counts.values()) == [20]


def test_noise_takes_little_memory_beside_the_runs_themselves():
    x = np.random.default_rng(0).standard_normal(1 << 20, "f4")
    module = Module("m", b.computation("main", [Shape(F32, x.shape)], lambda x: b.make("multiply", x, x)))
    tracemalloc.start()
    subject = Subject(module, [x])
    assert (
        subject.excess([np.nextafter(x * x, np.float32(0))]) < 1 < subject.excess([x * x * np.float32(1.001)])
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 14 * x.nbytes


def test_a_long_sum_is_proved_on_values_that_add_up_exactly():
    def long_dot(h):
        wide = b.make("concatenate", *[h, b.make("negate", sine(h))] * 100, dimensions=(1,))
        return b.make(
            "dot",
            wide,
            b.make("cosine", wide),
            shape=Shape(F32),
            lhs_contracting_dims=(1,),
            rhs_contracting_dims=(1,),
        )

    def fault(i):
        return scaled("dot", 1.001)(i) if i.dims == (8, 8) else None

    assert worst(Rewriting(fault), model(end=lambda h, _: long_dot(h))).verdict is Verdict.WRONG


def test_a_bug_that_a_probe_hides_is_still_proved():
    def is_fused(module, _):
        casts = [(c, i) for c in module.computations for i in c.live if i.type is S8]
        return all([user.opcode for user in c.users[i]] == ["convert"] for c, i in casts)

    def skipped(i):
        is_round_trip = i.opcode == "convert" and i.operands[0].type is S8 and i.operands[0].operands
        return i.operands[0].operands[0] if is_round_trip else None

    result = worst(Rewriting(skipped, is_fused), model(lambda h: b.convert(b.convert(h, S8), F32)))
    assert result.verdict is Verdict.WRONG and result.trial.module.instruction_count <= 5
    assert [i.opcode for i in result.trial.module.entry.live].count("convert") == 2


def test_a_near_tie_is_explained_and_does_not_hide_a_fault():
    def on_a_tie(h, w):
        twice = dot(b.make("add", h, h), w)  # the same sums as below, but for their rounding
        again = dot(b.make("reverse", h, dimensions=(1,)), b.make("reverse", w, dimensions=(0,)))
        picked = b.make("select", b.compare("GT", twice, b.make("add", again, again)), h, sine(h))
        return layers(picked, w)

    result = worst(Rewriting(), case := model(end=on_a_tie))
    assert result.verdict is Verdict.AGREE and "near tie" in result.detail
    assert worst(Rewriting(scaled("sine", 1.001)), case).verdict is Verdict.WRONG


def is_real(inputs):
    """Unlike the inputs that are made for the oracle."""
    return inputs.arrays[0].min() < 0 and len(np.unique(inputs.arrays[0])) > 100


def test_statistics_alone_never_say_wrong():
    def only_when_deep(module, inputs):
        return (
            sum(i.opcode == "dot" for i in module.all_instructions()) >= 8
            and len(module.result_shapes) == 1
            and is_real(inputs)
        )

    target = Rewriting(scaled("sine", 1.001), only_when_deep)
    result = worst(target, model(sine))
    assert (result.verdict, result.verdict.exit_status) == (Verdict.SUSPECT, 2)
    assert "relative error" in result.describe()


def test_reducing_a_suspect_can_prove_it():
    def needs_both_ends(module, inputs):
        used = {i.opcode for i in module.all_instructions()}
        return {"sine", "cosine"} <= used and len(module.result_shapes) == 1 and is_real(inputs)

    target = Rewriting(scaled("sine", 1.001), needs_both_ends)
    suspect = worst(target, model(sine, end=lambda h, w: b.make("cosine", layers(h, w, 8))))
    assert suspect.verdict is Verdict.SUSPECT
    proved = pursue(target, suspect)
    assert proved.verdict is Verdict.WRONG and proved.whole is suspect.whole


def test_results_that_are_all_noise_or_nan_do_not_agree():
    def chaotic(h, _):
        return b.counted_loop(S32, 80, [h], lambda _, x: [sine(b.make("multiply", x, b.full(9, x.shape)))])[0]

    def not_a_number(h, _):
        return b.make("sqrt", b.make("negate", b.make("exponential", h)))

    for end in (chaotic, not_a_number):
        assert worst(Rewriting(), model(end=end)).verdict is Verdict.INCONCLUSIVE


def test_a_model_without_inputs_gets_plausible_ones():
    def step(x, w, variance):
        for _ in range(12):
            x = dot(x, w)
        return b.make(
            "divide",
            b.make("exponential", x),
            b.make("sqrt", b.make("add", variance, b.make("multiply", x, x))),
        )

    shapes = [Shape(F32, (8, 256)), Shape(F32, (256, 256)), Shape(F32, (8, 256))]
    module = replace(model().module, entry=b.computation("main", shapes, step))
    arguments = next(plausible_inputs(module))
    assert np.isfinite(interpret(module, arguments)[0]).all()
    assert arguments[1].min() < 0 < arguments[2].min()
    case = replace(model(), module=module, inputs=None)
    assert worst(Rewriting(), case).verdict is Verdict.AGREE
    assert worst(Rewriting(scaled("sqrt", 1.001)), case).verdict is Verdict.WRONG


LOCATED = """HloModule m

FileNames
1 "train.py"
2 "/env/site-packages/flax/linear.py"

FunctionNames
1 "block"
2 "__call__"

FileLocations
1 {file_name_id=1 function_name_id=1 line=12 end_line=12 column=2 end_column=9}
2 {file_name_id=2 function_name_id=2 line=300 end_line=300 column=2 end_column=9}

StackFrames
1 {file_location_id=1 parent_frame_id=1}
2 {file_location_id=2 parent_frame_id=2}

inner {
  p = f32[2] parameter(0)
  ROOT t = f32[2] tanh(p), metadata={op_name="tanh"}
}

ENTRY main {
  x = f32[2] parameter(0)
  n = f32[2] negate(x), metadata={op_name="neg" source_file="old.py" source_line=7}
  e = f32[2] exponential(n), metadata={op_name="exp" stack_frame_id=2}
  ROOT c = f32[2] call(e), to_apply=inner, metadata={op_name="jit(f)" stack_frame_id=1}
}
"""


def test_source_lines_are_the_users_own():
    module = flattened(parse(LOCATED))
    lines = source_lines(module, module.entry.live)
    assert lines == ("train.py:12 in block (exponential, tanh)", "old.py:7 (negate)")
