"""Inputs like a real model's, for one that came without any."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from compiler.errors import LimitError
from compiler.hlo.ir import Computation, Instruction, Module
from compiler.hlo.ops import OPS, Family
from compiler.hlo.shape import Shape
from compiler.hlo.types import PRED, Array
from compiler.interpreter.conversion import convert, widen
from fuzzer.check.model.pieces import flattened
from fuzzer.check.model.subject import Subject
from fuzzer.generate.inputs import choose_inputs

_NEED_POSITIVE = frozenset(("sqrt", "rsqrt", "log", "power"))
_KEEP_SIGN = frozenset(("add", "multiply", "divide", "convert", "dynamic-slice", "reduce", "copy"))
_DEFAULT_INDICES = 4


def _sources(i: Instruction) -> Iterator[Instruction]:
    """The operands that make `i` positive if they are."""
    is_square = i.opcode == "multiply" and i.operands[0] is i.operands[1]
    if not is_square and (i.opcode in _KEEP_SIGN or OPS[i.opcode].family is Family.MOVEMENT):
        yield from i.operands


def _positive(computation: Computation) -> set[Instruction]:
    """What flows into a root or a logarithm as it is: a variance, or the second moment of a gradient."""
    found: set[Instruction] = set()
    for i in reversed(computation.live):
        if i.opcode in _NEED_POSITIVE:
            found.add(i.operands[0])
        if i in found:
            found.update(_sources(i))
    return found


def _index_limit(module: Module) -> int:
    """Integers below this are valid wherever the program looks rows up in a table."""
    tables = [
        i.operands[0].dims[axis]
        for i in module.all_instructions()
        if i.opcode == "gather"
        for axis in i.attrs["start_index_map"]
    ]
    return min(tables, default=_DEFAULT_INDICES)


def _draw(random: np.random.Generator, shape: Shape, is_positive: bool, indices: int, scale: float) -> Array:
    if shape.type is PRED:
        return np.asarray(random.random(shape.dims) < 0.9)
    if not shape.type.is_inexact:
        limit = min(indices if shape.rank else _DEFAULT_INDICES, shape.type.highest + 1)
        return convert(
            np.asarray(random.integers(0 if shape.rank else 1, max(limit, 2), shape.dims)), shape.type
        )
    if is_positive or not shape.rank:
        return convert(np.asarray(random.uniform(0.25, 1, shape.dims) * scale), shape.type)
    # Weights keep the size of what they multiply if they shrink with the root of their inputs' number.
    inputs = max(shape.dims[-2:]) * (math.prod(shape.dims[:2]) if shape.rank == 4 else 1)
    values = random.standard_normal(shape.dims, np.float32) * np.float32(scale / math.sqrt(max(inputs, 1)))
    if shape.type.is_complex:
        values = values + 1j * random.permuted(values)
    return convert(values, shape.type)


def plausible_inputs(module: Module, seed: int = 0) -> Iterator[list[Array]]:
    """A few kinds of input, the likeliest first."""
    flat = flattened(module)
    needed, indices = _positive(flat.entry), _index_limit(flat)
    for all_positive, scale in ((False, 1), (False, 0.1), (True, 0.02)):
        random = np.random.default_rng(seed)
        yield [
            _draw(random, leaf, all_positive or parameter in needed, indices, scale)
            for parameter in flat.entry.parameters
            for leaf in parameter.shape.leaves()
        ]
    yield choose_inputs(module, seed, most=1).row(0)


def most_finite(subjects: Iterable[Subject]) -> Subject | None:
    """The first whose results are all finite, or else the best. None if the program does not end."""
    best, best_share = None, -1.0
    for subject in subjects:
        try:
            results = [noise.value for noise in subject.trace.results]
        except LimitError:
            break  # finding that out again on other inputs would take as long
        share = min((float(np.isfinite(widen(x)).mean()) for x in results if x.size), default=1)
        if share == 1:
            return subject
        if share > best_share:
            best, best_share = subject, share
    return best
