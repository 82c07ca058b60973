"""Array and tuple shapes."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from compiler.hlo.types import BUFFER, TUPLE, ElementType, Kind

Dims = tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Shape:
    """Shapes are equal whatever their layouts, and whichever of their sizes are only bounds.

    A layout changes no value, except in `bitcast`.
    """

    type: ElementType
    dims: Dims = ()
    elements: tuple["Shape", ...] = ()
    layout: Dims | None = field(default=None, compare=False)  # minor to major
    layout_details: str = field(default="", compare=False)  # tiles and memory space, as written
    dynamic: Dims = field(default=(), compare=False)  # the axes whose size is only an upper bound

    @property
    def is_tuple(self) -> bool:
        return self.type is TUPLE

    @property
    def is_array(self) -> bool:
        return self.type.kind is not Kind.OTHER

    @property
    def is_dynamic(self) -> bool:
        return any(element.is_dynamic for element in self.elements) if self.elements else bool(self.dynamic)

    @property
    def rank(self) -> int:
        return len(self.dims)

    @property
    def size(self) -> int:
        return math.prod(self.dims)

    @property
    def bytes(self) -> int:
        if self.elements:
            return sum(element.bytes for element in self.elements)
        return self.size * self.type.dtype.itemsize

    @property
    def major_to_minor(self) -> Dims:
        return tuple(range(self.rank)) if self.layout is None else self.layout[::-1]

    def with_type(self, type_: ElementType) -> "Shape":
        return Shape(type_, self.dims)

    def with_dims(self, dims: Iterable[int]) -> "Shape":
        return Shape(self.type, tuple(dims))

    def with_dynamic(self, axes: Iterable[int]) -> "Shape":
        return replace(self, dynamic=tuple(sorted(axes)))

    def leaves(self) -> list["Shape"]:
        """The arrays in this shape, depth first."""
        if self.type is not TUPLE:
            return [self]
        return [leaf for element in self.elements for leaf in element.leaves()]

    def nest(self, leaves: Iterator[Any]) -> Any:
        """Arrange one item per leaf in this shape's tuples. The inverse of `flatten`."""
        if self.type is not TUPLE:
            return next(leaves)
        return tuple(element.nest(leaves) for element in self.elements)

    def text(self, layouts: bool = True) -> str:
        if self.type is TUPLE or self.type is BUFFER:
            inner = ", ".join(element.text(layouts) for element in self.elements)
            return f"({inner})" if self.type is TUPLE else f"b({inner})"
        sizes = [f"<={size}" if axis in self.dynamic else str(size) for axis, size in enumerate(self.dims)]
        text = f"{self.type.name}[{','.join(sizes)}]"
        if layouts and self.layout is not None and (self.layout or self.layout_details):
            text += f"{{{','.join(map(str, self.layout))}{self.layout_details}}}"
        return text

    def __str__(self) -> str:
        return self.text(layouts=False)


def tuple_shape(elements: Iterable[Shape]) -> Shape:
    return Shape(TUPLE, (), tuple(elements))


def one_or_tuple(shapes: Iterable[Shape]) -> Shape:
    """The result of a variadic op: a bare array if there is one, else a tuple."""
    shapes = tuple(shapes)
    return shapes[0] if len(shapes) == 1 else tuple_shape(shapes)


def flatten(tree: Any) -> list[Any]:
    """The leaves of nested Python tuples, depth first."""
    if type(tree) is not tuple:
        return [tree]
    return [leaf for branch in tree for leaf in flatten(branch)]


def other_axes(rank: int, *taken: Iterable[int]) -> Dims:
    used = {axis for axes in taken for axis in axes}
    return tuple(axis for axis in range(rank) if axis not in used)


def pick(dims: Dims, axes: Iterable[int]) -> Dims:
    return tuple(dims[axis] for axis in axes)


def inverse(permutation: Iterable[int]) -> Dims:
    order = tuple(permutation)
    return tuple(sorted(range(len(order)), key=order.__getitem__))
