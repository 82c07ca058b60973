"""The HLO passes, in order."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from compiler.errors import InvalidHloError
from compiler.hlo.ir import Instruction, Module
from compiler.hlo.verifier import require_runnable, verify
from compiler.passes import (
    algebraic_simplifier,
    batchnorm_expander,
    call_inliner,
    complex_expander,
    constant_folding,
    cse,
    dce,
    fft_expander,
    fusion,
    op_expander,
    solver_expander,
)

_MOST_ROUNDS = 25


@dataclass(frozen=True)
class Pass:
    name: str
    run: Callable[[Module], Module]
    optional: bool = True  # the others remove what the emitter cannot take
    only_for: frozenset[str] = frozenset()  # skipped unless the program has one of these opcodes


def _required(name: str, run: Callable[[Module], Module], opcodes: Collection[str]) -> Pass:
    return Pass(name, run, optional=False, only_for=frozenset(opcodes))


_BATCH_NORMS = [f"batch-norm-{kind}" for kind in ("inference", "training", "grad")]

# A list within the list is repeated until it changes nothing.
PIPELINE: Sequence[Pass | Sequence[Pass]] = [
    # First, because a bitcast means what it does by its operand's layout, which any pass may change.
    _required("op-expander", op_expander.run, op_expander.EXPANSIONS),
    _required("call-inliner", call_inliner.run, ["call", "fusion"]),
    _required("batchnorm-expander", batchnorm_expander.run, _BATCH_NORMS),
    _required("fft-expander", fft_expander.run, ["fft"]),
    _required("solver-expander", solver_expander.run, ["triangular-solve", "cholesky"]),
    _required(
        "complex-expander",
        complex_expander.run,
        [*complex_expander.EXPANSIONS, "triangular-solve", "cholesky"],
    ),
    [
        Pass("algsimp", algebraic_simplifier.run),
        Pass("dce", dce.run),
        Pass("constant-folding", constant_folding.run),
    ],
    Pass("cse", cse.run),
    Pass("multi-output-fusion", partial(fusion.run, merge_outputs=True), only_for=frozenset(["tuple"])),
    Pass("fusion", fusion.run),
]
PASSES = [p for stage in PIPELINE for p in ([stage] if isinstance(stage, Pass) else stage)]
OPTIONAL_PASSES = tuple(dict.fromkeys(p.name for p in PASSES if p.optional))


class BrokenPassError(Exception):
    """One of our own passes made an invalid module."""

    def __init__(self, name: str, problem: Exception) -> None:
        super().__init__(f"after {name}: {problem}")
        self.name = name


def stages(
    module: Module,
    disabled: Collection[str] = (),
    after_pass: Callable[[str, Module], Module] | None = None,
) -> Iterator[tuple[str, Module]]:
    """Run the pipeline, giving each pass's name and the verified module that it leaves.

    `after_pass` may alter that module first, which is how faults are planted.
    """
    require_runnable(module)
    opcodes = {i.opcode for i in module.all_instructions()}
    verified: set[Instruction] = set(module.all_instructions())
    for stage in PIPELINE:
        group = [stage] if isinstance(stage, Pass) else stage
        for _ in range(1 if isinstance(stage, Pass) else _MOST_ROUNDS):
            start = module
            for step in group:
                if step.optional and step.name in disabled:
                    continue
                before = module
                if not step.only_for or step.only_for & opcodes:
                    module = step.run(module)
                module = after_pass(step.name, module) if after_pass else module
                if module is not before:
                    try:
                        verify(module, verified)
                    except InvalidHloError as error:
                        raise BrokenPassError(step.name, error) from error
                yield step.name, module
            if module is start:
                break


def optimize(
    module: Module,
    disabled: Collection[str] = (),
    after_pass: Callable[[str, Module], Module] | None = None,
) -> Module:
    for _, module in stages(module, disabled, after_pass):  # noqa: B020
        pass
    return module
