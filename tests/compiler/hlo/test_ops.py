"""Every op in the table has all of its parts."""

import pytest

from compiler.hlo.definitions import DEFINITIONS
from compiler.hlo.ops import OPS, Family
from compiler.hlo.types import TYPES
from compiler.interpreter.evaluator import CALLING_RULES, PLAIN_RULES
from fuzzer.generate.program import generate
from fuzzer.generate.strategies import EVERYTHING
from fuzzer.targets.registry import open_target
from fuzzer.targets.result import Verdict, judge
from fuzzer.targets.trial import Trial

RUNNABLE = {op.name for op in OPS.values() if op.family not in (Family.OPAQUE, Family.COLLECTIVE)}
# test_current_hlo.py and interpreter/test_dynamic.py cover these, which compute nothing or are not for LLVM.
NOT_GENERATED = {
    *(op.name for op in OPS.values() if op.family is Family.DYNAMIC),
    *(
        f"{op}-{end}"
        for op in ("all-gather", "all-reduce", "collective-permute")
        for end in ("start", "done")
    ),
    *("after-all", "add-dependency", "domain"),
}


@pytest.fixture(scope="module")
def first_with():
    """For each opcode and type, the first generated program that has it."""
    found, wanted = {}, {*RUNNABLE, *TYPES} - NOT_GENERATED
    for seed in range(6000):
        program = generate(seed, EVERYTHING)
        for i in program.module.all_instructions():
            found.setdefault(i.opcode, program)
            found.setdefault(i.type.name, program)
        if wanted <= found.keys():
            break
    return found


def test_every_op_and_type_is_generated_interpreted_and_compiled(first_with):
    assert {*RUNNABLE, *TYPES} - NOT_GENERATED <= first_with.keys()
    assert {"parameter", *PLAIN_RULES, *CALLING_RULES, *DEFINITIONS} == RUNNABLE
    target = open_target("llvm")
    for name, program in first_with.items():
        trial = Trial(program.module, target.resolve({"passes_only": ("none",)}), program.expectation.inputs)
        assert judge(trial, program.expectation, target.runner.run_checked(trial)).verdict is Verdict.AGREE, (
            name
        )
