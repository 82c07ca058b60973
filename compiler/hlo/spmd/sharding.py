"""How an array is laid out over devices, whichever of XLA's notations said so."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from compiler.hlo.shape import Dims


class Axis(NamedTuple):
    """An axis of a mesh, or a part of one. It is one digit of a device's position in the mesh."""

    stride: int
    size: int

    def coordinate(self, position: int) -> int:
        return position // self.stride % self.size


Axes = tuple[Axis, ...]  # the major one first


def size_of(axes: Iterable[Axis]) -> int:
    return math.prod(axis.size for axis in axes)


def axes_of_sizes(sizes: Sequence[int]) -> Axes:
    return tuple(Axis(math.prod(sizes[k + 1 :]), size) for k, size in enumerate(sizes))


def finest_axes(axes: Iterable[Axis], devices: int) -> Axes | None:
    """The fewest axes that all the given ones are made of; None if they cut across each other."""
    ends = sorted({1, devices, *(end for axis in axes for end in (axis.stride, axis.stride * axis.size))})
    if any(high % low for low, high in pairwise(ends)):
        return None
    return tuple(Axis(low, high // low) for low, high in pairwise(ends))[::-1]


def parts_of(axis: Axis, finest: Axes) -> Axes:
    return tuple(part for part in finest if axis.stride <= part.stride < axis.stride * axis.size)


@dataclass(frozen=True)
class Mesh:
    sizes: Dims = ()
    names: tuple[str, ...] = ()  # none, if the notation has no named axes
    device_ids: Dims = ()  # by position; none, if each device's id is its position

    @staticmethod
    def named(sizes: Sequence[int], device_ids: Dims = ()) -> "Mesh":
        return Mesh(tuple(sizes), tuple(f"axis_{k}" for k in range(len(sizes))), device_ids)

    @property
    def size(self) -> int:
        return math.prod(self.sizes)

    @property
    def axes(self) -> Axes:
        return axes_of_sizes(self.sizes)

    def position(self, device: int) -> int:
        return self.device_ids.index(device) if self.device_ids else device

    def groups(self, along: Axes) -> list[list[int]]:
        """The devices that differ only along these axes, each group in the order of those axes."""
        found: dict[int, list[int]] = {}
        for position in sorted(range(self.size), key=lambda position: _number(along, position)):
            first = position - sum(axis.coordinate(position) * axis.stride for axis in along)
            found.setdefault(first, []).append(self.device_ids[position] if self.device_ids else position)
        return list(found.values())


def _number(axes: Axes, position: int) -> int:
    number = 0
    for axis in axes:
        number = number * axis.size + axis.coordinate(position)
    return number


@dataclass(frozen=True)
class Sharding:
    """With no dimensions, it leaves an array of any rank whole on each device."""

    mesh: Mesh = Mesh()
    dims: tuple[Axes, ...] = ()  # for each dimension of the array, the axes that it is split over
    manual: Axes = ()  # along these, each device has an array of its own
    is_manual: bool = False  # along every axis
    # As written, where the notation can say more than the fields above: open dimensions, priorities.
    spelling: str = field(default="", compare=False)

    @property
    def tiles(self) -> Dims:
        return tuple(map(size_of, self.dims))

    def fits(self, dims: Dims) -> bool:
        return not self.dims or len(self.dims) == len(dims)

    def divides(self, dims: Dims) -> bool:
        return all(size % count == 0 for size, count in zip(dims, self.tiles, strict=False))

    def local_dims(self, dims: Dims) -> Dims:
        """Of one tile. Where the tiles do not divide a dimension, the last ones are padded."""
        return tuple(
            -(-size // count) for size, count in zip(dims, self.tiles or [1] * len(dims), strict=True)
        )

    def tile_of(self, device: int) -> Dims:
        position = self.mesh.position(device)
        return tuple(_number(axes, position) for axes in self.dims)
