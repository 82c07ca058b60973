"""What blame concludes."""

from dataclasses import dataclass

OWN_COMPILER = "compiler"  # the component when hlofuzz itself is at fault


@dataclass(frozen=True)
class Blame:
    component: str  # the target's, or OWN_COMPILER
    name: str  # of the pass
    evidence: tuple[str, ...] = ()
    before: str = ""  # the IR or HLO that the pass was given
    after: str = ""  # and what it made of that
    back_end: bool = False  # the fault is in code generation, after the optimizer
    needs: tuple[str, ...] = ()  # the vector opcodes without which the back end is right
    broken_promise: str = ""  # an instruction of `after` whose flag does not hold, if nothing else is wrong

    @property
    def culprit(self) -> tuple[str, str]:
        return self.component, self.name
