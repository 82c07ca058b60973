from dataclasses import replace

import numpy as np
import pytest

from fuzzer.case.case import load_case
from fuzzer.check.check import check, stored_trial
from fuzzer.oracle.judge import expect
from fuzzer.targets.blame import OWN_COMPILER
from fuzzer.targets.result import Verdict, judge
from fuzzer.targets.trial import Ending, Outcome, Trial
from fuzzer.targets.xla.freedoms import XLA
from fuzzer.targets.xla.second_opinion import EVALUATOR, INTERPRETER, opinions
from fuzzer.triage.catalogue import case_path
from tests.support import hlo, one_input


def trial_of(xla, body, *values):
    module = hlo(body)
    return Trial(module, xla.resolve({"opt": 0}), one_input(module, *values))


@pytest.mark.parametrize(
    ("body", "values", "wanted"),
    [
        ("x = s32[2] parameter(0); i = s32[2] iota(), iota_dimension=0; y = s32[2] add(x, i)", [[3, 4]], 5),
        ("x = bf16[2] parameter(0); y = bf16[2] negate(x)", [[1, 2.5]], -2.5),
        ("x = c64[2] parameter(0); y = c64[2] multiply(x, x)", [[0, 1 + 2j]], -3 + 4j),
        ("x = u8[2] parameter(0); y = u8[2] not(x)", [[0, 1]], 254),
        (
            "x = s32[200] parameter(0); i = u8[] parameter(1); y = s32[2] dynamic-slice(x, i), dynamic_slice_sizes={2}",
            [range(200), 150],
            151,
        ),
    ],
)
def test_those_that_answer_give_the_element(xla, body, values, wanted):
    answers = dict(opinions(xla.runner, trial_of(xla, body, *values), 0, (1,)))
    assert answers[INTERPRETER] == wanted
    assert answers.get(EVALUATOR) == wanted or xla.version == "0.10.2"


def test_a_wrong_value_is_charged_to_xla_and_the_report_says_who_confirms_it(xla):
    trial = trial_of(xla, "x = s32[2] parameter(0); y = s32[2] negate(x)", [3, 4])
    expectation = expect(trial.module, trial.inputs, XLA)
    failure = judge(trial, expectation, Outcome(Ending.RAN, [np.array([[-3, 4]], np.int32)]))
    attributed = xla.attribute(failure, expectation)
    assert not attributed.our_fault
    assert f"{INTERPRETER} confirms the expected value of element [1] of out0." in attributed.describe()


def test_a_wrong_reference_is_not_charged_to_xla(xla):
    trial = trial_of(xla, "x = s32[2] parameter(0); y = s32[2] negate(x)", [3, 4])
    mistaken = replace(expect(trial.module, trial.inputs, XLA), results=[np.array([[-3, 4]], np.int32)])
    attributed = xla.attribute(check(xla, trial, mistaken), mistaken)
    assert attributed.our_fault and INTERPRETER in attributed.detail
    assert xla.blame(attributed).component == OWN_COMPILER


@pytest.mark.parametrize("name", ["xla_complex_nan_constant", "fold_int_conv_saturates"])
def test_a_fault_that_an_evaluator_shares_is_still_xla_s(xla, name):
    failure = check(xla, stored_trial(xla, load_case(case_path(name))))
    if failure.verdict is not Verdict.WRONG:
        pytest.skip(f"jaxlib {xla.version} does not have the bug")
    assert not xla.attribute(failure, expect(failure.trial.module, failure.trial.inputs, XLA)).our_fault
