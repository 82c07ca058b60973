"""The reducer on what only users bring: ops that are unknown, or that the generator's default leaves out."""

import pytest

from compiler.hlo.parser import parse
from compiler.hlo.printer import print_module
from fuzzer.case.inputs import Inputs
from fuzzer.reduce.reducer import Reducer
from fuzzer.targets.settings import Settings
from fuzzer.targets.trial import Trial
from tests.fuzzer.reduce.test_reducer import Holds
from tests.support import hlo, one_input, reducer

# Each gives y = f32[4] from a = f32[4]. The key is the text that must stay.
MIDDLES = {
    "frobnicate": "y = f32[4] frobnicate(a), strength=3, to_apply=f",
    "f6e2m3fn": "n = f6e2m3fn[4] convert(a); y = f32[4] convert(n)",
    '"Mine"': 'y = f32[4] custom-call(a), custom_call_target="Mine"',
    "rng(": "z = f32[] constant(0); r = f32[4] rng(z, z), distribution=rng_normal; y = f32[4] add(a, r)",
    "outfeed": "t = token[] after-all(); o = token[] outfeed(a, t); y = f32[4] add-dependency(a, o)",
    "copy-done": "s = (f32[4], f32[4], u32[]) copy-start(a); y = f32[4] copy-done(s)",
    "<=": "n = s32[] constant(3); d = f32[<=4] set-dimension-size(a, n), dimensions={0}; z = f32[] constant(0);"
    "s = f32[] reduce(d, z), dimensions={0}, to_apply=f; y = f32[4] broadcast(s), dimensions={}",
}


@pytest.mark.parametrize("has_inputs", [False, True])
@pytest.mark.parametrize("kept", MIDDLES)
def test_the_ops_around_one_are_removed(kept, has_inputs):
    body = f"x = f32[4] parameter(0); a = f32[4] negate(x); {MIDDLES[kept]}; last = f32[4] multiply(y, a)"
    module = hlo(body, reducer("add", "f32"))
    inputs = one_input(module, [1, 2, 3, 4]) if has_inputs else Inputs([], 0)
    best = Reducer(Trial(module, Settings(), inputs), Holds(lambda m: kept in print_module(m))).run()
    text = print_module(parse(print_module(best.module)))
    assert kept in text and "negate" not in text and "multiply" not in text
