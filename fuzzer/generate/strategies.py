"""The generator as a Hypothesis strategy. Needs the `hypothesis` package."""

from hypothesis import strategies as st

from fuzzer.generate.policy import Scope
from fuzzer.generate.program import Program, generate

EVERYTHING = Scope()


def programs(scope: Scope = EVERYTHING) -> st.SearchStrategy[Program]:
    """Valid programs with inputs. `fuzzer.reduce`, not Hypothesis, is what shrinks one."""
    return st.integers(0, 2**63).map(lambda seed: generate(seed, scope))
