import pytest

from compiler.hlo.parser import parse
from compiler.passes.pipeline import PASSES
from fuzzer.generate.inputs import choose_inputs
from fuzzer.oracle.freedoms import STRICT
from fuzzer.oracle.judge import expect
from fuzzer.targets.llvm.settings import LlvmSettings
from fuzzer.targets.llvm.target import LlvmTarget
from fuzzer.targets.trial import Ending, Trial


@pytest.fixture(scope="session")
def assert_compiles_right():
    """Runs the checked build, since the interpreter cannot see copies, layouts or order."""
    target = LlvmTarget()

    def check(module, expectation=None, **settings):
        expectation = expectation or expect(module, choose_inputs(module, 0), STRICT)
        assert expectation.inputs.count
        outcome = target.runner.run_checked(
            Trial(module, LlvmSettings().updated(settings), expectation.inputs)
        )
        assert (outcome.ending, outcome.detail) == (Ending.RAN, ""), module.name
        assert not expectation.wrong_rows(outcome.results).any(), module.name

    yield check
    target.close()


@pytest.fixture
def after(assert_compiles_right):
    """The module that the named passes leave, once it has compiled to the right results with them."""

    def run(text, *names):
        module = parse(f"HloModule example\n{text}")
        assert_compiles_right(module, passes_only=names)
        for name in names:
            module = next(step for step in PASSES if step.name == name).run(module)
        return module

    return run
