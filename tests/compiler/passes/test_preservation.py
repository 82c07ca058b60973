"""Every pass keeps the results of generated programs, under strict settings."""

from collections import defaultdict
from random import Random

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from compiler.hlo import builder as b
from compiler.hlo.ir import Computation, Module
from compiler.hlo.shape import Shape
from compiler.hlo.types import S32
from compiler.passes import pipeline
from fuzzer.generate.program import generate
from fuzzer.generate.strategies import EVERYTHING, programs
from tests.support import examples

NAMES = [step.name for step in pipeline.PASSES]
EACH = 8  # programs for each pass


def in_a_loop(module):
    """The same results, computed afresh in each of two iterations.

    With the dead instruction and the repacked tuple, this feeds the passes that the generator seldom does.
    """
    entry, count = module.entry, len(module.entry.parameters)

    def step(_, *state):
        results = b.elements(b.make("call", *state[:count], to_apply=entry))
        repacked = b.make("tuple", *b.elements(b.make("opt-barrier", b.make("tuple", *results))))
        return [*state[:count], *b.elements(b.make("opt-barrier", repacked))]

    arguments = [b.parameter(k, p.shape) for k, p in enumerate(entry.parameters)]
    state = [*arguments, *(b.full(1, shape) for shape in module.result_shapes)]
    root = b.pack(b.counted_loop(S32, 2, state, step)[count:])
    return Module(module.name, Computation.of("looped", root, [*arguments, b.make("tuple", root, root)]))


@pytest.fixture(scope="module")
def changed_by():
    """For each pass, the sampled programs that it changes."""
    found = defaultdict(list)

    @examples(2500)
    @given(st.integers(0, 2**63))
    def sample(seed):
        if all(len(found[name]) >= EACH for name in NAMES):
            return
        program = generate(seed, EVERYTHING)
        assume(program.expectation.can_judge)
        flat = all(x.is_array for x in program.module.entry.root.shape.elements)
        module = last = in_a_loop(program.module) if seed % 8 == 1 and flat else program.module
        for name, current in pipeline.stages(module):
            if current is not last:
                found[name].append((module, program.expectation))
            last = current

    sample()
    return found


@pytest.mark.parametrize("name", NAMES)
def test_a_pass_keeps_the_results_of_programs_that_it_changes(name, changed_by, assert_compiles_right):
    later = tuple(set(NAMES[NAMES.index(name) + 1 :]) & set(pipeline.OPTIONAL_PASSES))
    assert changed_by[name], "no sampled program reaches this pass"
    for module, expectation in changed_by[name][:EACH]:
        assert_compiles_right(module, expectation, passes_off=later)


@examples(100)
@given(programs(), st.sets(st.sampled_from(pipeline.OPTIONAL_PASSES)))
def test_any_set_of_passes_keeps_results(assert_compiles_right, program, off):
    assume(program.expectation.can_judge)
    assert_compiles_right(program.module, program.expectation, passes_off=tuple(off))


def tangle(rng, values, depth):
    """Ops that overwrite, on arrays that are shared, swapped and read again at random."""
    values, shape = list(values), values[0].shape
    before = b.computation("before", [Shape(S32)] * 2, lambda p, q: b.compare("LT", p, q))
    for _ in range(rng.randint(1, 5)):
        x, y = rng.choice(values), rng.choice(values)
        kind = rng.choice(["add", "update", "sort", "constant", *["loop", "branch"] * bool(depth)])
        if kind == "add":
            values.append(b.make("add", x, b.make("reverse", y, dimensions=(0,))))
        elif kind == "update":
            update = rng.choice([y, b.slice_axis(y, 0, 0, 2)])
            values.append(b.make("dynamic-update-slice", x, update, b.scalar(rng.randrange(3), S32)))
        elif kind == "sort":
            values.append(b.make("sort", x, dimensions=(0,), is_stable=True, to_apply=before))
        elif kind == "constant":
            values.append(b.make("negate", b.iota(shape, 0)))
        elif kind == "loop":
            state = rng.choices(values, k=3)
            values += b.counted_loop(S32, rng.randrange(4), state, lambda _, *s: tangle(rng, s, depth - 1))
        else:
            state = b.make("tuple", *rng.choices(values, k=3))
            arms = tuple(
                b.computation("arm", [state.shape], lambda s: b.pack(tangle(rng, b.elements(s), depth - 1)))
                for _ in range(2)
            )
            selector = b.make("and", b.reshape(b.slice_axis(x, 0, 0, 1), ()), b.scalar(1, S32))
            values += b.elements(b.make("conditional", selector, state, state, branch_computations=arms))
    return [rng.choice([values[k], rng.choice(values), values[-1]]) for k in range(3)]


@examples(80)
@given(st.integers(0, 2**32), st.sampled_from([(), ("copy-elision",), ("copy-elision", "memory-scheduler")]))
def test_nothing_is_overwritten_while_it_is_needed(assert_compiles_right, seed, only):
    entry = b.computation("main", [Shape(S32, (4,))] * 3, lambda *xs: b.pack(tangle(Random(seed), xs, 2)))
    assert_compiles_right(Module(f"tangle_{seed}", entry), passes_only=only)
