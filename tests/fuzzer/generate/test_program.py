import hashlib
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given

from compiler.hlo.ops import OPS, Family
from compiler.hlo.printer import print_module
from compiler.hlo.verifier import verify
from compiler.interpreter import Interpreter
from compiler.interpreter.elementwise import LIBRARY
from fuzzer.generate.draft import MOVES
from fuzzer.generate.policy import Scope
from fuzzer.generate.profile import EVEN
from fuzzer.generate.program import generate
from fuzzer.generate.strategies import EVERYTHING, programs
from fuzzer.oracle import functions
from fuzzer.oracle.judge import Counts, expect
from fuzzer.targets.llvm.profile import PROFILE as LLVM_PROFILE
from fuzzer.targets.xla.profile import PROFILE as XLA_PROFILE
from tests.support import examples


@examples(200)
@given(programs())
def test_programs_are_valid_and_their_values_are_known(program):
    verify(program.module)
    expectation = program.expectation
    again = expect(program.module, expectation.inputs, expectation.freedoms)
    assert again.counts == expectation.counts
    results = Interpreter().run(program.module, expectation.inputs.arrays, expectation.inputs.count)
    assert not expectation.wrong_rows(results).any()


def test_every_move_has_a_weight():
    assert MOVES.keys() == EVEN.moves.keys()


def fingerprint(seeds):
    digest = hashlib.sha256()
    for program in (generate(seed, EVERYTHING) for seed in seeds):
        digest.update(print_module(program.module).encode())
        digest.update(b"".join(x.tobytes() for x in program.expectation.inputs.arrays))
    return digest.hexdigest()


def test_programs_do_not_depend_on_a_librarys_last_bits(monkeypatch):
    before = fingerprint(range(400))
    for name, function in list(LIBRARY.items()):

        def nudged(*operands, function=function):
            result = function(*operands)
            return np.where(np.isfinite(result) & (result != 0), np.nextafter(result, np.inf), result)

        monkeypatch.setitem(LIBRARY, name, nudged)
        monkeypatch.setitem(functions._REAL, name, nudged)
    assert fingerprint(range(400)) == before != fingerprint(range(1, 401))


def test_the_distribution():
    found = [generate(seed, Scope(LLVM_PROFILE)) for seed in range(400)]
    assert np.mean([p.module.instruction_count for p in found]) >= 15
    assert len({print_module(p.module).partition("\n")[2] for p in found}) > 395
    counts = Counts(*np.sum([p.expectation.counts for p in found], axis=0))
    assert counts.exact > 0.9 * sum(counts) and counts.undetermined < 0.02 * sum(counts)
    floats = np.concatenate(
        [x.ravel() for p in found for x in p.expectation.inputs.arrays if x.dtype == np.float32]
    )
    subnormal = (floats != 0) & (abs(floats) < 2.0**-126)
    assert (
        np.isnan(floats).any()
        and np.isinf(floats).any()
        and subnormal.any()
        and (np.signbit(floats) & (floats == 0)).any()
    )


def test_long_arrays_are_sometimes_one_value_throughout_or_but_for_one_element():
    firsts = [generate(seed, Scope(LLVM_PROFILE)).expectation.inputs.arrays[0] for seed in range(60)]
    rows = [row.ravel() for x in firsts for row in x if row.size >= 64 and x.dtype.kind in "iu"]
    others = np.array([(row != row[1]).sum() for row in rows])
    assert min((others == 0).mean(), (others == 1).mean()) > 0.03 and (others > 1).mean() > 0.5


@pytest.mark.parametrize("profile", [LLVM_PROFILE, XLA_PROFILE])
def test_a_profile_names_only_moves_that_exist_and_its_themes_only_those_that_it_has(profile):
    assert profile.moves.keys() <= MOVES.keys()
    assert all(profile.moves[name] for theme in profile.themes for name in theme.moves.split())


def test_a_new_profile_can_start_from_the_even_one():
    profile = replace(EVEN, moves={"integer_binary": 1}, types={"u16": 1}, shapes={"lanes": 1})
    found = [i for seed in range(20) for i in generate(seed, Scope(profile)).module.all_instructions()]
    computed = [i for i in found if OPS[i.opcode].family is Family.ELEMENTWISE]
    assert {i.opcode for i in computed} == {"add", "subtract", "multiply", "and", "or", "xor"}
    assert {(i.type.name, i.shape.rank) for i in computed} == {("u16", 1)}


def test_the_scope_is_kept_to():
    scope = Scope(XLA_PROFILE, without_types=frozenset(["f32"]), without_ops=frozenset(["reduce", "add"]))
    for seed in range(150):
        for i in generate(seed, scope).module.all_instructions():
            assert i.opcode not in scope.without_ops and i.type.name != "f32"


def test_a_target_can_refuse_an_op_in_some_forms():
    def sums_are_inexact(scope):
        modules = [generate(seed, scope).module for seed in range(20)]
        return {i.type.is_inexact for m in modules for i in m.all_instructions() if i.opcode == "add"}

    assert sums_are_inexact(Scope()) == {False, True}
    assert sums_are_inexact(Scope(refuses=lambda i: i.opcode == "add" and i.type.is_inexact)) == {False}
