"""What the rest of hlofuzz relies on, for every kind of target in the registry."""

import re
from random import Random

import numpy as np
import pytest

from compiler.errors import UserError
from fuzzer.case.case import from_file, serialize
from fuzzer.case.inputs import Inputs
from fuzzer.check.check import check
from fuzzer.generate.program import generate
from fuzzer.targets.registry import KINDS, is_portable, open_target, settings_of
from fuzzer.targets.result import Verdict
from fuzzer.targets.trial import Ending, Trial
from tests.support import ROOT, hlo

DOUBLE = hlo("x = s32[2,3] parameter(0); y = s32[2,3] add(x, x); z = f32[2,3] convert(x); t = (s32[2,3], f32[2,3]) tuple(y, z)")  # fmt: skip
INPUTS = Inputs([np.arange(12, dtype=np.int32).reshape(2, 2, 3)], 2)
SPECS = {"planted": "planted:compare-nan"}  # it needs an argument; this fault spares DOUBLE


@pytest.fixture(params=KINDS)
def target(request):
    if not KINDS[request.param].installed() and request.param not in SPECS:
        pytest.skip(f"{request.param} is not installed")
    return open_target(SPECS.get(request.param, request.param))


@pytest.mark.parametrize("fresh", [False, True])
def test_it_runs_each_trial_on_each_input_in_a_sandbox(target, fresh):
    trials = [Trial(DOUBLE, target.resolve({}), inputs) for inputs in (INPUTS, INPUTS.take([1]))]
    before = target.cpu_seconds
    for trial, outcome in zip(trials, target.run(trials, fresh), strict=True):
        (x,) = trial.inputs.arrays
        assert outcome.ending is Ending.RAN
        for actual, wanted in zip(outcome.results, (2 * x, x.astype(np.float32)), strict=True):
            np.testing.assert_array_equal(actual, wanted, strict=True)
    assert target.cpu_seconds > before


def test_it_starts_again_after_it_is_closed(target, monkeypatch):
    monkeypatch.delattr("os.memfd_create", raising=False)  # as in conda-forge's Python
    target.close()
    assert check(target, Trial(DOUBLE, target.resolve({}), INPUTS)).verdict is Verdict.AGREE


def test_a_call_that_nobody_knows_is_no_failure(target):
    module = hlo('x = s32[2,3] parameter(0); y = s32[2,3] custom-call(x), custom_call_target="no_such_call"')
    assert check(target, Trial(module, target.resolve({}), INPUTS)).verdict is Verdict.UNSUPPORTED


def test_a_case_brings_back_the_target_and_its_settings(target):
    assert target.version and is_portable(target.name)
    for settings in [*target.matrix({}), *(s for seed in range(20) for s in target.sample(Random(seed), {}))]:
        case = from_file(serialize(target.case_of(Trial(DOUBLE, settings, INPUTS))))
        assert (case.target, case.version) == (target.name, target.version)
        assert settings_of(target, case, {}) == settings


def test_sampling_repeats_and_a_batch_shares_its_freedoms(target):
    for seed in range(20):
        sampled = target.sample(Random(seed), {})
        assert sampled == target.sample(Random(seed), {})
        assert len({target.freedoms(settings) for settings in sampled}) == 1


def test_a_pin_holds_in_every_sweep_and_sample(target):
    default, other = target.matrix({})[0], target.matrix({})[1]
    name = next(name for name, value in vars(other).items() if value != getattr(default, name))
    pins = {name: getattr(other, name)}
    for settings in (*target.matrix(pins), *target.sample(Random(0), pins)):
        assert getattr(settings, name) == pins[name]
    with pytest.raises(UserError, match="no_such_setting"):
        target.resolve({"no_such_setting": 1})


def test_simpler_settings_are_less_complex(target):
    for settings in (s for seed in range(20) for s in target.sample(Random(seed), {})):
        assert all(each.complexity() < settings.complexity() for each in set(settings.simpler()) - {settings})


def test_it_takes_the_programs_of_its_own_scope(target):
    settings = target.resolve({})
    programs = [generate(seed, target.scope(settings)) for seed in range(4)]
    results = [
        check(target, Trial(program.module, settings, program.expectation.inputs)) for program in programs
    ]
    assert sum(result.verdict is not Verdict.UNSUPPORTED for result in results) >= 3


def test_nothing_outside_the_targets_asks_which_compiler_it_has():
    names = "|".join({kind.component for kind in KINDS.values()})
    asks = re.compile(
        rf'(?:[=!]=|\bin|startswith\() *[(\[{{]?"(?:{names}):?"|"(?:{names}):?" *(?:[=!]=|in\b)'
    )
    sources = (path for package in ("api", "fuzzer", "hlofuzz") for path in (ROOT / package).rglob("*.py"))
    outside = [path for path in sources if ROOT / "fuzzer" / "targets" not in path.parents]
    assert [str(path.relative_to(ROOT)) for path in outside if asks.search(path.read_text())] == []
