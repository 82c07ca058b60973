"""A hunt checks fewer of the programs that only repeat its findings."""

from collections import Counter

import pytest

from fuzzer.campaign.plan import Batch, plan
from fuzzer.check.stats import Stats
from fuzzer.generate.program import generate
from fuzzer.store.store import Store
from fuzzer.store.tallies import changing_tally
from fuzzer.targets.cause import Cause
from fuzzer.targets.registry import open_target
from fuzzer.targets.result import Verdict
from fuzzer.targets.trial import Trial
from fuzzer.triage.failure import BatchDone, Coverage, TargetConfig
from fuzzer.triage.steering import Tally, uses_in
from tests.support import hlo

PAD, ADD = "pad/negative padding/", "add/signed/"
IN_PAD = Cause(Verdict.WRONG, "xla", essentials=frozenset(["pad"]))


def tally_after(runs, new_findings, repeats, cause=IN_PAD):
    tally = Tally(runs=Counter({PAD: runs, ADD: runs}))
    for is_new in [True] * new_findings + [False] * repeats:
        tally.count_failure([PAD, ADD], cause, is_new)
    return tally


def test_a_use_has_the_op_its_rare_attribute_or_its_type_and_the_back_end():
    target = open_target("llvm")
    module = hlo("x = u8[4] parameter(0); z = u8[] parameter(1); p = u8[3] pad(x, z), padding=-1_0; y = u8[3] add(p, p)")  # fmt: skip
    uses = uses_in(target, Trial(module, target.adapt({"arch": "s390x"}), None))
    assert uses == ("add/unsigned/s390x", "pad/negative padding/s390x")


@pytest.mark.parametrize(
    ("runs", "new_findings", "repeats", "weight"),
    [(90, 0, 20, 0.1), (90, 5, 20, 0.2), (90, 10, 20, None), (2000, 0, 20, None), (90, 0, 90, 0.04)],
)
def test_only_frequent_repeats_lower_the_weight_and_only_of_the_op_at_fault(
    runs, new_findings, repeats, weight
):
    assert tally_after(runs, new_findings, repeats).weights() == (
        {PAD: pytest.approx(weight)} if weight else {}
    )


def test_a_bug_that_needs_no_particular_op_counts_against_all():
    assert tally_after(90, 0, 20, Cause(Verdict.WRONG, "xla")).weights().keys() == {PAD, ADD}


def test_a_new_build_is_hunted_afresh():
    store = Store("sqlite://")
    campaign = store.enrol("run", ["xla"], 0).id
    store.finish_batch(campaign, 0, BatchDone(Stats(), [], Coverage("xla", "old", Counter({PAD: 10}))))
    with store.writing() as session, changing_tally(session, "xla") as tally:
        tally.count_failure([PAD], IN_PAD, is_new=False)
    store.finish_batch(campaign, 1, BatchDone(Stats(), [], Coverage("xla", "old", Counter({PAD: 5}))))
    assert store.steering_weights("xla") == {PAD: pytest.approx(0.5)} and not store.steering_weights("llvm")
    store.finish_batch(campaign, 2, BatchDone(Stats(), [], Coverage("xla", "new", Counter())))
    assert not store.steering_weights("xla")


def test_other_programs_take_the_places_of_those_passed_over_and_keep_their_seeds():
    target, config = open_target("llvm"), TargetConfig("llvm", {"fast_math": "off"})

    def planned(weights):
        return [each for group in plan(target, Batch(config, 3, 0, 24, weights=weights)) for each in group]

    def having(use, programs):
        return [each.seed for each in programs if any(use in uses_in(target, t) for t in each.trials)]

    plain = planned({})
    use = next(use for each in plain for use in uses_in(target, each.trials[0]) if use.startswith("select/"))
    steered = planned({use: 0})
    assert having(use, plain) and not having(use, steered) and len(steered) == len(plain)
    assert {each.seed for each in plain} - {each.seed for each in steered} == set(having(use, plain))
    assert [each.seed for each in planned({use: 0})] == [each.seed for each in steered]
    newcomer = next(new for new, old in zip(steered, plain, strict=True) if new.seed != old.seed)
    again = generate(newcomer.seed, target.scope(newcomer.trials[0].settings)).module
    assert [i.opcode for i in again.all_instructions()] == [i.opcode for i in newcomer.program.module.all_instructions()]  # fmt: skip
