"""A dot's operands with their axes, for the passes that rearrange them."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from compiler.hlo import builder as b
from compiler.hlo.ir import Instruction
from compiler.hlo.ops.linalg import dot_axes
from compiler.hlo.shape import Dims, other_axes


class Side(NamedTuple):
    x: Instruction
    batch: Dims
    contracting: Dims  # in the order of summation

    @property
    def free(self) -> Dims:
        return other_axes(self.x.shape.rank, self.batch, self.contracting)

    def renumbered(self, x: Instruction, number: Callable[[int], int]) -> "Side":
        """The same side, held by `x`, whose axis `number(k)` is this one's axis `k`."""
        return Side(x, *(tuple(map(number, axes)) for axes in (self.batch, self.contracting)))


def sides(i: Instruction) -> list[Side]:
    return [Side(x, *dot_axes(i, k)[::2]) for k, x in enumerate(i.operands)]


def dot(old: Instruction, lhs: Side, rhs: Side) -> Instruction:
    """`old` on other sides, or `old` itself if they are its own."""
    if [lhs, rhs] == sides(old):
        return old
    new = b.remake(
        old,
        lhs.x,
        rhs.x,
        lhs_batch_dims=lhs.batch,
        lhs_contracting_dims=lhs.contracting,
        rhs_batch_dims=rhs.batch,
        rhs_contracting_dims=rhs.contracting,
    )
    return replace(new, annotations=old.annotations)
