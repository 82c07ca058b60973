"""Arithmetic on array indices. What is known while emitting stays a Python int."""

from collections.abc import Sequence
from typing import NamedTuple

from compiler.codegen.function import Function
from compiler.codegen.values import Value, constant
from compiler.hlo.shape import Dims

Coordinate = int | Value
Truth = bool | Value


class Index(NamedTuple):
    """A place in an array, by its coordinates or by its row-major offset."""

    dims: Dims
    coordinates: tuple[Coordinate, ...] | None
    offset: Coordinate | None = None
    lanes: int = 1  # this many consecutive places along the last axis

    @property
    def is_fixed(self) -> bool:
        """Whether the place is known while emitting."""
        parts = (self.offset,) if self.coordinates is None else self.coordinates
        return all(isinstance(part, int) for part in parts)


SCALAR = Index((), ())


class Indices:
    def __init__(self, function: Function) -> None:
        self.f = function
        self.type = f"i{function.style.index_bits}"
        self._natural, self._signed = ("nuw nsw", "nsw") if function.style.wrap_flags else ("", "")

    def value(self, x: Coordinate) -> Value:
        return constant(self.type, x) if isinstance(x, int) else x

    def add(self, x: Coordinate, y: Coordinate, signed: bool = False) -> Coordinate:
        """Unless `signed`, neither operand is negative."""
        if isinstance(x, int):
            return x + y if isinstance(y, int) else self.add(y, x, signed)
        flags = self._signed if signed else self._natural
        return x if y == 0 else self.f.binary("add", x, y, flags)

    def subtract(self, x: Coordinate, y: Coordinate) -> Coordinate:
        if isinstance(y, int):
            return self.add(x, -y, signed=True)
        return self.f.binary("sub", self.value(x), y, self._signed)

    def scale(self, x: Coordinate, factor: int) -> Coordinate:
        if isinstance(x, int):
            return x * factor
        return x if factor == 1 else self.f.binary("mul", x, factor, self._natural)

    def divide(self, x: Coordinate, by: int) -> Coordinate:
        if isinstance(x, int):
            return x // by
        return x if by == 1 else self.f.binary("udiv", x, by)

    def remainder(self, x: Coordinate, by: int) -> Coordinate:
        if isinstance(x, int):
            return x % by
        return 0 if by == 1 else self.f.binary("urem", x, by)

    def within(self, x: Coordinate, size: int) -> Truth:
        return 0 <= x < size if isinstance(x, int) else self.f.icmp("ult", x, size)

    def both(self, x: Truth, y: Truth) -> Truth:
        if isinstance(x, bool):
            return y if x else False
        return self.both(y, x) if isinstance(y, bool) else self.f.binary("and", x, y)

    def choose(self, test: Truth, yes: Coordinate, no: Coordinate) -> Coordinate:
        if isinstance(test, bool):
            return yes if test else no
        return self.f.select(test, self.value(yes), self.value(no))

    def flatten(self, coordinates: Sequence[Coordinate], dims: Sequence[int]) -> Coordinate:
        offset: Coordinate = 0
        for coordinate, size in zip(coordinates, dims, strict=True):
            offset = self.add(self.scale(offset, size), coordinate)
        return offset

    def offset(self, index: Index) -> Coordinate:
        if index.offset is not None:
            return index.offset
        return self.flatten(self.coordinates(index), index.dims)

    def coordinates(self, index: Index) -> tuple[Coordinate, ...]:
        if index.coordinates is not None:
            return index.coordinates
        rest, found = self.offset(index), []
        for size in index.dims[:0:-1]:
            found.append(self.remainder(rest, size))
            rest = self.divide(rest, size)
        first = 0 if index.dims[:1] == (1,) else rest
        return (first, *reversed(found))[: len(index.dims)]

    def each_lane(self, index: Index) -> list[Index]:
        if index.coordinates is None:
            first = self.offset(index)
            return [Index(index.dims, None, self.add(first, k)) for k in range(index.lanes)]
        *outer, last = index.coordinates
        return [Index(index.dims, (*outer, self.add(last, k))) for k in range(index.lanes)]
