"""The values that a program is run on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from compiler.hlo.types import Array


@dataclass(frozen=True)
class Inputs:
    """Several inputs to one program: each argument's leaves, with a leading axis of `count`."""

    arrays: Sequence[Array]
    count: int

    @staticmethod
    def single(arrays: Sequence[Array]) -> "Inputs":
        return Inputs([x[None] for x in arrays], 1)

    def take(self, rows: Sequence[int] | Array) -> "Inputs":
        return Inputs([x[np.asarray(rows, np.int64)] for x in self.arrays], len(rows))

    def row(self, number: int) -> list[Array]:
        return [x[number, ...] for x in self.arrays]
