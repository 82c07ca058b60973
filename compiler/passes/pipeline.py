"""The HLO passes, in order."""

from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from compiler.errors import InvalidHloError
from compiler.hlo.ir import Instruction, Module
from compiler.hlo.spmd.unrolling import on_one_device
from compiler.hlo.verifier import require_runnable, verify
from compiler.passes import (
    algebraic_simplifier,
    batch_dot_simplifier,
    batchnorm_expander,
    call_inliner,
    complex_expander,
    composite_expander,
    conditional_simplifier,
    constant_folding,
    convolution_canonicalization,
    copy_elision,
    copy_insertion,
    cse,
    dce,
    dot_decomposer,
    element_type_converter,
    fft_expander,
    fusion,
    layout_assignment,
    loop_invariant_motion,
    memory_scheduler,
    op_expander,
    reshape_mover,
    scatter_expander,
    solver_expander,
    transpose_folding,
    tuple_simplifier,
    while_simplifier,
    zero_sized_elimination,
)
from compiler.passes.dataflow import OVERWRITING

_MOST_ROUNDS = 25


@dataclass(frozen=True)
class Pass:
    name: str
    run: Callable[[Module], Module]
    optional: bool = True  # the others remove what the emitter cannot take
    only_for: frozenset[str] = frozenset()  # skipped unless the program has one of these opcodes


def _required(name: str, run: Callable[[Module], Module], opcodes: Collection[str]) -> Pass:
    return Pass(name, run, optional=False, only_for=frozenset(opcodes))


def _optional(name: str, run: Callable[[Module], Module], *opcodes: str) -> Pass:
    return Pass(name, run, only_for=frozenset(opcodes))


_BATCH_NORMS = [f"batch-norm-{kind}" for kind in ("inference", "training", "grad")]

# A list within the list is repeated until it changes nothing.
PIPELINE: Sequence[Pass | Sequence[Pass]] = [
    # First, because a bitcast means what it does by its operand's layout, which any pass may change.
    _required("op-expander", op_expander.run, op_expander.EXPANSIONS),
    _required("composite-expander", composite_expander.run, composite_expander.OPCODES),
    _required("call-inliner", call_inliner.run, ["call", "fusion"]),
    _required("batchnorm-expander", batchnorm_expander.run, _BATCH_NORMS),
    _required("fft-expander", fft_expander.run, ["fft"]),
    _required("solver-expander", solver_expander.run, ["triangular-solve", "cholesky"]),
    _required("complex-expander", complex_expander.run, complex_expander.EXPANSIONS),
    _optional("batch-dot-simplification", batch_dot_simplifier.run, "dot"),
    _optional("dot-decomposer", dot_decomposer.run, "dot"),
    _optional("convolution-canonicalization", convolution_canonicalization.run, "convolution"),
    # Before the simplifiers and fusion, which then work on its loops too.
    _optional("scatter-expander", scatter_expander.run, "scatter"),
    [
        Pass("algsimp", algebraic_simplifier.run),
        Pass("dce", dce.run),
        Pass("zero-sized-hlo-elimination", zero_sized_elimination.run),
        _optional("tuple-simplifier", tuple_simplifier.run, "get-tuple-element"),
        _optional("simplify-while-loops", while_simplifier.run, "while"),
        _optional("reshape-mover", reshape_mover.run, "reshape", "transpose"),
        Pass("constant-folding", constant_folding.run),
        _optional("simplify-conditional", conditional_simplifier.run, "conditional"),
        # After constant folding, so that it does not carry as state what could be a constant.
        _optional("while-loop-invariant-code-motion", loop_invariant_motion.run, "while"),
    ],
    _optional("transpose-folding", transpose_folding.run, "dot"),
    Pass("element-type-converter", element_type_converter.run),
    Pass("cse", cse.run),
    _optional("multi-output-fusion", partial(fusion.run, merge_outputs=True), "tuple"),
    Pass("fusion", fusion.run),
    Pass("layout-assignment", layout_assignment.run),
    # From here on, ops overwrite their operands: no pass may merge or remove a copy unawares.
    _required("copy-insertion", copy_insertion.run, OVERWRITING),
    _optional("copy-elision", copy_elision.run, *OVERWRITING),
    Pass("memory-scheduler", memory_scheduler.run),
]
PASSES = [p for stage in PIPELINE for p in ([stage] if isinstance(stage, Pass) else stage)]
OPTIONAL_PASSES = tuple(dict.fromkeys(p.name for p in PASSES if p.optional))


class BrokenPassError(Exception):
    """One of our own passes made an invalid module."""

    def __init__(self, name: str, problem: Exception) -> None:
        super().__init__(f"after {name}: {problem}")
        self.name = name


def _opcodes(module: Module) -> set[str]:
    return {i.opcode for i in module.all_instructions()}


def stages(
    module: Module,
    disabled: Collection[str] = (),
    after_pass: Callable[[str, Module], Module] | None = None,
) -> Iterator[tuple[str, Module]]:
    """Run the pipeline, giving each pass's name and the verified module that it leaves.

    `after_pass` may alter that module first, which is how faults are planted.
    """
    require_runnable(module)
    module = on_one_device(module)
    composite_expander.require_compilable(module)
    opcodes = _opcodes(module)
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
                    opcodes = _opcodes(module)
                yield step.name, module
            if module is start:
                break


def optimize(
    module: Module,
    disabled: Collection[str] = (),
    after_pass: Callable[[str, Module], Module] | None = None,
) -> Module:
    ((_, last),) = deque(stages(module, disabled, after_pass), maxlen=1)
    return last
