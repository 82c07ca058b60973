from dataclasses import replace

import pytest

from compiler.errors import UnsupportedError
from fuzzer.case.case import Case
from fuzzer.check.sweep import check_file
from fuzzer.targets.registry import open_target
from fuzzer.targets.result import Verdict
from tests.support import hlo, needs_xla, one_input

# XLA expands this call itself, on every back end. The reference has no rule for it.
MODULE = hlo(
    """x = f32[3,3] parameter(0); y = f32[3,3] exponential(x)
    c = (f32[3,3], f32[3]) custom-call(y), custom_call_target="Qr"
    taus = f32[3] get-tuple-element(c), index=1; z = f32[3] add(taus, taus)"""
)
CASE = Case(MODULE, one_input(MODULE, [[1, 2, 0], [0, 1, 3], [2, 0, 1]]))


@needs_xla
def test_the_rest_is_judged_and_the_output_says_so():
    summary = check_file(open_target("xla"), CASE, {}, sweep=False)
    assert summary.worst.verdict is Verdict.AGREE and sum(summary.counts) == 3 + 9
    assert "custom calls to Qr gave on xla was taken as given" in summary.worst.describe()


@needs_xla
def test_a_wrong_result_with_the_call_in_place_is_no_pass(monkeypatch):
    target = open_target("xla")
    run = target.run

    def spoilt(trials, fresh=False, patience=1):
        outcomes = run(trials, fresh, patience)
        if any(i.opcode == "custom-call" for i in trials[0].module.all_instructions()):
            return [replace(outcomes[0], results=[outcomes[0].results[0] + 1, *outcomes[0].results[1:]])]
        return outcomes

    monkeypatch.setattr(target, "run", spoilt)
    worst = check_file(target, CASE, {}, sweep=False).worst
    assert worst.verdict is Verdict.INCONCLUSIVE and "only without its custom calls" in worst.detail


@pytest.mark.parametrize("spec", ["llvm", pytest.param("xla", marks=needs_xla)])
def test_a_call_that_the_target_does_not_know_either_is_unsupported(spec):
    module = hlo('x = f32[3] parameter(0); y = f32[3] custom-call(x), custom_call_target="mine"')
    with pytest.raises(UnsupportedError, match="custom-call to mine"):
        check_file(open_target(spec), Case(module), {}, sweep=False)
