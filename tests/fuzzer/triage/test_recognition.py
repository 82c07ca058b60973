from dataclasses import replace

import numpy as np
import pytest

from fuzzer.targets.registry import open_target
from fuzzer.targets.result import Result, Verdict
from fuzzer.triage.catalogue import catalogue
from fuzzer.triage.failure import Failure, TargetConfig
from fuzzer.triage.grouping import sign
from fuzzer.triage.recognition import recognize, repeated_cause
from fuzzer.triage.tasks import TriageTask, triage
from tests.support import checked, hlo, needs_xla, one_input

CLAMPED = "a = s32[2] parameter(0); b = s32[2] parameter(1); c = s32[2] parameter(2); k = s32[2] clamp(a, b, c); m = s32[2] maximum(k, a)"
NOT_NEGATIVE = "n = s32[2] abs(b); z = s32[2] constant({0, 0}); p = pred[2] compare(n, z), direction=LT"
pytestmark = needs_xla


def failure(body):
    if open_target("xla").version != "0.10.2":
        pytest.skip("these are the bugs of jaxlib 0.10.2")
    module = hlo(body)
    result = checked("xla", module, one_input(module, [5, 5], [np.iinfo(np.int32).min, 0], [1, 1]))
    assert result.verdict is Verdict.WRONG
    return result


@pytest.fixture(scope="module")
def known():
    result = failure(CLAMPED)
    return [(7, sign(result, open_target("xla").blame(result)))]


def test_a_repeat_is_told_without_a_reduction(known):
    larger = failure(f"{CLAMPED}; r = s32[2] xor(m, c)")
    assert repeated_cause(open_target("xla"), larger, known, is_thrifty=True) == 7
    assert repeated_cause(open_target("xla"), larger, known, is_thrifty=False) is None


def test_a_second_bug_beside_a_known_one_is_kept(known):
    target, both = (
        open_target("xla"),
        failure(f"{CLAMPED}; {NOT_NEGATIVE}; t = (s32[2], pred[2]) tuple(m, p)"),
    )
    assert repeated_cause(target, both, known, is_thrifty=True) is None
    assert repeated_cause(target, both, [], is_thrifty=True) is None
    rest = recognize(target, both, target.blame(both), known)
    assert (
        "clamp" not in {i.opcode for i in rest.trial.module.all_instructions()}
        and rest.verdict is Verdict.WRONG
    )


def test_a_known_crash_costs_no_compile(monkeypatch, known):
    target = open_target("xla")
    crash = Result(Verdict.CRASH, failure(CLAMPED).trial, detail="SIGSEGV in f < g", phase="compile")
    cause = sign(crash, target.blame(failure(CLAMPED)))
    monkeypatch.setattr(target, "run", None)
    assert repeated_cause(target, crash, [*known, (8, cause)], is_thrifty=False) == 8
    assert repeated_cause(target, crash, known, is_thrifty=True) is None


def test_a_known_bug_is_filed_with_the_catalogue_s_case_unless_that_breaks_a_pin():
    target, larger = open_target("xla"), failure(f"{CLAMPED}; r = s32[2] xor(m, c)")
    assert repeated_cause(target, larger, [], is_thrifty=False) is None
    assert repeated_cause(target, larger, [], is_thrifty=True) == "max_of_clamp"

    def triaged(**pins):
        seen = replace(larger, trial=replace(larger.trial, settings=target.resolve(pins)))
        stored = Failure.of(TargetConfig("xla", pins), seen, 5)
        return triage(TriageTask(replace(stored, is_screened=False, repeat_of="max_of_clamp")))

    done = triaged()
    assert done.is_from_catalogue and (done.diagnosis.cause.known, done.diagnosis.tests) == (
        "max_of_clamp",
        0,
    )
    assert done.diagnosis.instructions == catalogue()["max_of_clamp"].case().module.instruction_count
    assert repeated_cause(target, larger, [(3, done.diagnosis.cause)], is_thrifty=True) == 3
    pinned = triaged(opt=1)
    assert not pinned.is_from_catalogue and pinned.diagnosis.tests and pinned.diagnosis.settings["opt"] == 1
