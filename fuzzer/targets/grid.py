"""A wrong result as a table of cells, small enough to store and to show."""

from dataclasses import dataclass

import numpy as np

from compiler.hlo.literal import scalar_texts
from compiler.hlo.shape import Shape
from compiler.hlo.types import type_of
from fuzzer.oracle.mismatch import Mismatch

_SIDE = 16


@dataclass(frozen=True)
class Cell:
    place: tuple[int, ...]
    expected: str  # a value, a range, or "anything"
    actual: str
    wrong: bool


@dataclass(frozen=True)
class Grid:
    """The part of a result array around its first wrong element. A row runs along the last axis."""

    output: int
    shape: str
    size: int
    wrong: int
    rows: tuple[tuple[Cell, ...], ...]

    @staticmethod
    def of(mismatch: Mismatch) -> "Grid":
        wrong, dims = mismatch.wrong, mismatch.actual.shape
        width = dims[-1] if len(dims) > 1 else _SIDE
        top, left = (k - k % _SIDE for k in divmod(int(wrong.argmax()), width))

        def cell(number: int) -> Cell:
            place = tuple(map(int, np.unravel_index(number, dims)))
            (actual,) = scalar_texts(np.asarray(mismatch.actual[place]))
            expected = mismatch.allowed_text(place).removeprefix("exactly ")
            return Cell(place, expected, actual, bool(wrong[place]))

        starts = range(top * width, wrong.size, width)[:_SIDE]
        rows = (range(start, min(start + width, wrong.size))[left : left + _SIDE] for start in starts)
        shape = str(Shape(type_of(mismatch.actual), dims))
        return Grid(
            mismatch.output, shape, wrong.size, int(wrong.sum()), tuple(tuple(map(cell, row)) for row in rows)
        )
