"""Asks two evaluators that come with jaxlib what a wrong element should be.

They share no code with our reference. Both wrap on overflow and pick an order of their own, so they
confirm a value, and not that it is defined.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from compiler.errors import UserError
from compiler.hlo import builder as b
from compiler.hlo.cost import operations
from compiler.hlo.ir import Computation, Instruction, Module
from compiler.hlo.parser import parse
from compiler.hlo.printer import print_module
from compiler.hlo.rewrite import inline, rewrite_module
from compiler.hlo.spmd import regions
from compiler.hlo.spmd.unrolling import on_one_device
from compiler.hlo.term import Term
from compiler.hlo.types import F32, S32, S64, U64, Array, ElementType, type_of
from compiler.interpreter import interpret
from fuzzer.oracle.judge import outside
from fuzzer.oracle.mismatch import Mismatch
from fuzzer.targets.result import Result
from fuzzer.targets.trial import Trial
from fuzzer.targets.xla import importable
from fuzzer.targets.xla.blame import IMPORT, blame
from fuzzer.targets.xla.runner import XlaRunner

EVALUATOR, INTERPRETER = "XLA's HLO evaluator", "StableHLO's reference interpreter"
_FOLDING = "constant_folding"  # the pass that runs XLA's evaluator
# The passes that show us the module. Newer releases number them from the start of the process.
_HOOKS = [f"apply-xla-transforms{end}" for end in ("", "-0", "-1", "-2")]
_ONLY_FOLDING = {"xla_enable_hlo_passes_only": ",".join(["sharding-remover", _FOLDING, *_HOOKS])}
_SECONDS = 3
_MOST_OPERATIONS = 1 << 22  # StableHLO's interpreter takes microseconds for each

Place = tuple[int, ...]


def _carrier(type_: ElementType) -> ElementType:
    """A type that holds every value of this one, and that both evaluators can hand back."""
    return type_ if type_.bits >= 32 else F32 if type_.is_float else S32


def _question(runner: XlaRunner, trial: Trial, output: int, place: Place) -> Module:
    """A module without parameters that gives that element; a complex one, in two parts."""
    module = runner.readable(regions.without_shardings(on_one_device(trial.module)))
    arguments = map(b.constant, trial.inputs.row(0))
    nested = [b.nested(parameter.shape, arguments) for parameter in module.entry.parameters]
    x = b.leaves(inline(module.entry, nested))[output]
    for axis, k in enumerate(place):
        x = b.slice_axis(x, axis, k, k + 1)
    x = b.reshape(x, ())
    parts = [b.make("real", x), b.make("imag", x)] if x.type.is_complex else [b.convert(x, _carrier(x.type))]
    return importable.with_one_main(
        Module("question", Computation.of("question", b.make("tuple", *parts), []))
    )


def _ask_evaluator(runner: XlaRunner, question: Module) -> Sequence[Array] | None:
    """Constant folding skips loops, iotas and calls. Inside a `map` of a constant, it takes them all.

    Older releases, such as 0.10.2, cannot run that pass alone, and leave the `map` as it is.
    """
    entry, zero = importable.with_hidden_constants(question).entry, b.scalar(0, S32)

    def folded(part: Instruction) -> Instruction:
        work = Computation.of("part", part, [])
        body = b.computation("part", [zero.shape], lambda _: inline(work, []))
        return b.make("map", zero, dimensions=(), to_apply=body)

    root = b.make("tuple", *map(folded, entry.root.operands))
    fields = {
        "text": print_module(Module("question", Computation.of("main", root, []))),
        "options": _ONLY_FOLDING,
    }
    reply = runner.sandbox.call((), "optimize", fields, _SECONDS, seconds=3 * _SECONDS, fresh=True)
    if reply.failed:
        return None
    answer = parse(reply.value[0])
    is_folded = {i.opcode for i in answer.entry.live} <= {"constant", "tuple"}
    return interpret(answer, []) if is_folded else None


def _with_signed_indices(i: Instruction) -> Instruction | None:
    """StableHLO's interpreter reads every index as signed."""
    count = len(i.operands)
    places = {
        "dynamic-slice": range(1, count),
        "dynamic-update-slice": range(2, count),
        "gather": [1],
        "scatter": [count // 2],
    }.get(i.opcode, ())
    if not places or i.operands[places[0]].type.is_signed:
        return None

    def signed(x: Instruction) -> Instruction:
        return Term(x).to(U64).op("minimum", 1 << 62).to(S64).i

    return i.with_operands(signed(x) if k in places else x for k, x in enumerate(i.operands))


def _ask_interpreter(runner: XlaRunner, question: Module) -> Sequence[Array] | None:
    """It aborts on an op that it lacks."""
    question = rewrite_module(question, _with_signed_indices)
    text = print_module(importable.with_hidden_constants(question, partial(b.make, "opt-barrier")))
    reply = runner.sandbox.call((), "interpret", text, _SECONDS, seconds=3 * _SECONDS)
    if reply.failed:
        return None
    shapes = question.result_shapes
    return [np.frombuffer(data, shape.type.dtype) for data, shape in zip(reply.value, shapes, strict=True)]


_EVALUATORS: dict[str, Callable[[XlaRunner, Module], Sequence[Array] | None]] = {
    INTERPRETER: _ask_interpreter,
    EVALUATOR: _ask_evaluator,
}


def opinions(runner: XlaRunner, trial: Trial, output: int, place: Place) -> Iterator[tuple[str, Array]]:
    """Of those that can answer, as they are asked for. The trial has one input."""
    try:
        question = _question(runner, trial, output, place)
        for name, ask in _EVALUATORS.items() if operations(question) <= _MOST_OPERATIONS else ():
            if parts := ask(runner, question):
                joined, type_ = (
                    np.stack([x.reshape(()) for x in parts]),
                    trial.module.result_shapes[output].type,
                )
                yield name, (joined.view if type_.is_complex else joined.astype)(type_.dtype).reshape(())
    except UserError:
        return


def _is_the_same(x: Array, y: Array) -> bool:
    return x.tobytes() == y.tobytes() or (type_of(x).is_inexact and bool(np.isnan(x) and np.isnan(y)))


def with_second_opinion(runner: XlaRunner, failure: Result, mismatch: Mismatch) -> Result:
    """Says who confirms the first wrong element. If all that answer side with XLA, it is not charged."""
    place = tuple(np.argwhere(mismatch.wrong)[0].tolist())
    element = f"element {list(place)} of out{mismatch.output}"
    wanted, actual = mismatch.wanted[(*place, ...)], mismatch.actual[(*place, ...)]
    with_xla: dict[str, bool] = {}
    for name, value in opinions(runner, failure.trial, mismatch.output, place):
        if not outside(wanted, value, mismatch.freedoms).any():
            return _remarked(failure, f"{name} confirms the expected value of {element}.")
        with_xla[name] = _is_the_same(value, actual)
    if any(with_xla.values()):
        # Both get the program through XLA's import, and XLA folds with one. No one judges their own fault.
        involved = {IMPORT: tuple(_EVALUATORS), _FOLDING: (EVALUATOR,)}.get(blame(runner, failure).name, ())
        with_xla = {name: sides for name, sides in with_xla.items() if name not in involved}
    if with_xla and all(with_xla.values()):
        sides = f"By {' and by '.join(with_xla)}, {element} is what XLA gives, so the fault may be hlofuzz's."
        return replace(failure, our_fault=True, detail=sides)
    return _remarked(failure, f"Neither {EVALUATOR} nor {INTERPRETER} could confirm the expected value.")


def _remarked(failure: Result, remark: str) -> Result:
    return replace(failure, remarks=(*failure.remarks, remark))
