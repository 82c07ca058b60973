from dataclasses import replace

from fuzzer.case.case import Case, serialize
from fuzzer.targets.registry import open_target
from fuzzer.targets.result import Verdict
from fuzzer.triage.examine import Upload, examine
from tests.support import hlo, needs_xla, one_input


@needs_xla
def test_a_failure_beside_a_call_that_is_taken_as_given_names_the_users_inputs(monkeypatch):
    module = hlo(
        """x = f32[2,2] parameter(0); c = (f32[2,2], f32[2]) custom-call(x), custom_call_target="Qr"
        taus = f32[2] get-tuple-element(c), index=1; z = f32[2] negate(taus)"""
    )
    target = open_target("xla")
    run = target.run

    def spoilt(trials, fresh=False, patience=1):
        outcomes = run(trials, fresh, patience)
        return [replace(each, results=[x + x.dtype.type(1) for x in each.results]) for each in outcomes]

    monkeypatch.setattr(target, "run", spoilt)
    upload = Upload("xla", serialize(Case(module, one_input(module, [[1, 2], [3, 4]]))))
    examined = examine(upload, should_stop=lambda: True)
    assert (examined.verdict, examined.outcome.inputs) == (Verdict.WRONG, "It was seen on your inputs.")
