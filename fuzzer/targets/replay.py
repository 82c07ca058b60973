"""Interprets the module after every pass, to find the first one that changes a value."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import cycle

import numpy as np

from compiler.errors import UnsupportedError, UserError
from compiler.hlo import pasted
from compiler.hlo.ir import Module
from compiler.hlo.literal import scalar_texts
from compiler.hlo.printer import print_module
from compiler.hlo.shape import flatten
from compiler.hlo.spmd.unrolling import on_one_device
from compiler.hlo.types import Array
from compiler.hlo.verifier import require_runnable
from fuzzer.case.inputs import Inputs
from fuzzer.oracle.allowed import provably_differ, value_of
from fuzzer.oracle.coverage import describe_unjudged, unjudged_results
from fuzzer.oracle.evaluator import Oracle
from fuzzer.oracle.freedoms import STRICT, Freedoms

INPUT = "input"


@dataclass(frozen=True)
class Stage:
    """The module as a pass left it."""

    name: str
    source: Module | str

    @cached_property
    def text(self) -> str:
        return self.source if isinstance(self.source, str) else print_module(self.source)

    @cached_property
    def parsed(self) -> Module:
        if isinstance(self.source, Module):
            return self.source
        return pasted.choose_module(self.source, self.name).parse()

    def on_one_device(self) -> Module:
        return on_one_device(self.parsed)

    @cached_property
    def module(self) -> Module | str:
        """Or why it cannot be interpreted."""
        try:
            module = self.on_one_device()
            require_runnable(module)
        except UserError as error:
            return str(error)
        return module


class UndefinedError(Exception):
    """A pass has given the program undefined behaviour."""


@dataclass(frozen=True)
class ForeignStage(Stage):
    """One in the target's own IR, which the target interprets."""

    # From the inputs to the results. It raises UnsupportedError or UndefinedError.
    interpret: Callable[[Inputs], list[Array]]

    @cached_property
    def module(self) -> Module | str:
        return "it is not HLO"


@dataclass(frozen=True)
class Change:
    before: Stage
    stage: Stage
    instruction: str
    place: tuple[int, ...]  # the input's number, then the element
    was: str
    now: str
    undefined: str = ""  # the behaviour that the pass brought in, if there is no value to show

    @property
    def row(self) -> int:
        return self.place[0]

    def describe(self) -> str:
        if self.undefined:
            return f"After {self.stage.name}, the program has undefined behaviour: {self.undefined}."
        return (
            f"{self.stage.name} changes the value of {self.instruction}: element {list(self.place[1:])} "
            f"was {self.was}, and is now {self.now}."
        )


_Values = dict[str, list[Array]]
_RESULT = "the result"


def _evaluate(module: Module, inputs: Inputs, freedoms: Freedoms) -> _Values | None:
    """Each named instruction's value, and last the result's."""
    oracle = Oracle(freedoms, inputs.count)
    oracle.note_devices(module)
    module = on_one_device(module)
    with np.errstate(all="ignore"):
        leaves = map(oracle.admit, inputs.arrays)
        values = oracle.values(module.entry, [p.shape.nest(leaves) for p in module.entry.parameters])
    named = {i.name: flatten(value) for i, value in values.items() if i.name and i.opcode != "parameter"}
    return None if oracle.unsafe.all() else {**named, _RESULT: flatten(values[module.entry.root])}


def _interpret(module: Module, inputs: Inputs) -> _Values | None:
    values = _evaluate(module, inputs, STRICT)
    return values and {name: list(map(value_of, leaves)) for name, leaves in values.items()}


def _difference(
    old: Sequence[Array], new: Sequence[Array], freedoms: Freedoms
) -> tuple[tuple[int, ...], str, str] | None:
    # A partitioned module gives its results once for each replica.
    for a, b in zip(cycle(old), new):
        if a.shape[1:] == b.shape[1:] and value_of(a).dtype == value_of(b).dtype:
            a, b = np.broadcast_arrays(a, b)
            if (differs := provably_differ(a, b, not freedoms.unsigned_zeros)).any():
                place = tuple(np.argwhere(differs)[0].tolist())
                was, now = (scalar_texts(value_of(x)[(*place, ...)])[0] for x in (a, b))
                return place, was, now
    return None


@dataclass(frozen=True)
class Replay:
    change: Change | None
    skipped: Mapping[int, str]  # why each stage, by its place, was not judged

    def describe(self) -> str:
        if self.change:
            return self.change.describe()
        if self.skipped:
            return f"{len(self.skipped)} stages were not judged: {next(iter(self.skipped.values()))}"
        return "No pass changes the result."


def replay(original: Module, stages: Sequence[Stage], inputs: Inputs, freedoms: Freedoms) -> Replay:
    """Looks for the first stage whose result the original does not allow.

    A pass may leave a result less determined than it was, which proves nothing by itself. But the
    interpreter's reading of a stage is one that the target may take, so that must be allowed too.
    """
    if not (first := _evaluate(original, inputs, freedoms)):
        return Replay(
            None, dict.fromkeys(range(len(stages)), "the program has no defined result on these inputs")
        )
    for reading in partial(_evaluate, freedoms=freedoms), _interpret:
        if (found := _compare(original, first, stages, inputs, freedoms, reading)).change:
            return found
    if unjudged := unjudged_results(first[_RESULT]):
        return Replay(
            None, dict.fromkeys(range(len(stages)), describe_unjudged(unjudged)) | dict(found.skipped)
        )
    return found


def _read(
    stage: Stage, original: Module, inputs: Inputs, reading: Callable[[Module, Inputs], _Values | None]
) -> _Values | str:
    """Its values, or why it cannot be judged."""
    if isinstance(stage, ForeignStage):
        try:
            return {_RESULT: stage.interpret(inputs)}
        except UnsupportedError as error:
            return str(error)
    if isinstance(module := stage.module, str):
        return module
    signature = module.argument_shapes, module.result_shapes[: len(original.result_shapes)]
    if signature != (original.argument_shapes, original.result_shapes):
        return "its arguments or results are not the program's"
    return reading(module, inputs) or "it has no defined result on these inputs"


def _compare(
    original: Module,
    first: _Values,
    stages: Sequence[Stage],
    inputs: Inputs,
    freedoms: Freedoms,
    reading: Callable[[Module, Inputs], _Values | None],
) -> Replay:
    before, last, skipped = Stage(INPUT, original), first, dict[int, str]()
    for place, stage in enumerate(stages):
        if stage.source is before.source:
            continue
        try:
            values = _read(stage, original, inputs, reading)
        except UndefinedError as error:
            return Replay(Change(before, stage, _RESULT, (0,), "", "", str(error)), skipped)
        if isinstance(values, str):
            skipped[place] = values
        elif final := _difference(first[_RESULT], values[_RESULT], freedoms):
            shared = (
                (name, _difference(last[name], new, freedoms)) for name, new in values.items() if name in last
            )
            name, found = next(((name, found) for name, found in shared if found), (_RESULT, final))
            if name == _RESULT and isinstance(stage.module, Module):
                name = stage.module.entry.root.name or name
            return Replay(Change(before, stage, name, *found), skipped)
        else:
            before, last = stage, values
    return Replay(None, skipped)
