"""Reduction passes that make constants and inputs plainer."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from compiler.hlo.ir import Instruction
from compiler.hlo.types import Array
from fuzzer.case.inputs import Inputs
from fuzzer.reduce.edit import Editor, Proposal, chunks
from fuzzer.targets.trial import Trial

_PIECES = 4  # an array is not split finer, as each piece costs a test


def _filled(x: Array, places: range, number: int) -> Array:
    flat = x.flatten()
    flat[places.start : places.stop] = number
    return flat.reshape(x.shape)


def _plainer(x: Array) -> Iterator[partial[Array]]:
    for places in chunks(range(x.size), smallest=-(-x.size // _PIECES)):
        assert isinstance(places, range)
        for number in (0, 1) if len(places) == x.size else (0,):
            yield partial(_filled, x, places, number)


def _with_literal(make: partial[Array], i: Instruction) -> Instruction:
    return i.with_attrs(literal=make())


def constants(e: Editor) -> Iterator[Proposal]:
    for computation, i in e.instructions():
        if i.opcode == "constant" and isinstance(i.attrs["literal"], np.ndarray):
            for make in _plainer(i.attrs["literal"]):
                yield partial(e.replacing, computation, i, partial(_with_literal, make))


def _with_input(trial: Trial, number: int, make: partial[Array]) -> Trial:
    arrays = [make() if k == number else x for k, x in enumerate(trial.inputs.arrays)]
    return replace(trial, inputs=Inputs(arrays, 1))


def inputs(e: Editor) -> Iterator[Proposal]:
    for number, x in enumerate(e.trial.inputs.arrays):
        for make in _plainer(x):
            yield partial(_with_input, e.trial, number, make)
