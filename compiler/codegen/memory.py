"""Loads and stores of array elements."""

from typing import Any, NamedTuple

from compiler.codegen.function import Pointer
from compiler.codegen.index import Index, Indices
from compiler.codegen.values import Value, literal_element, literal_table, memory_type
from compiler.hlo.shape import Shape, pick
from compiler.hlo.types import Array, type_of


class Stored(NamedTuple):
    """An array in memory, laid out as its shape says."""

    pointer: Pointer
    shape: Shape

    @property
    def row_major(self) -> bool:
        order = self.shape.major_to_minor
        return list(order) == sorted(order)

    def _address(self, indices: Indices, index: Index) -> tuple[str, int]:
        type_, order = self.shape.type, self.shape.major_to_minor
        if self.row_major:
            offset = indices.offset(index)
        else:
            coordinates = indices.coordinates(index)
            offset = indices.flatten([coordinates[axis] for axis in order], pick(index.dims, order))
        width, value = type_.dtype.itemsize, indices.value(offset)
        address = indices.f.address(self.pointer, memory_type(type_), width, value, index.lanes)
        return address, type_.component.dtype.itemsize if indices.f.style.aligned else 1

    def load(self, indices: Indices, index: Index) -> Value:
        f, type_ = indices.f, self.shape.type
        if index.lanes > 1 and not self.row_major:
            return f.pack([self.load(indices, one) for one in indices.each_lane(index)])
        value = f.load(memory_type(type_), *self._address(indices, index), index.lanes)
        return f.resize(value, type_.bits) if type_.bits < 8 else value

    def store(self, indices: Indices, index: Index, value: Value) -> None:
        f = indices.f
        if index.lanes > 1 and not self.row_major:
            for number, one in enumerate(indices.each_lane(index)):
                self.store(indices, one, f.lane(value, number))
        else:
            byte = f.resize(value, 8) if self.shape.type.bits < 8 else value
            f.store(byte, *self._address(indices, index))


def load_constant(indices: Indices, literal: Array, index: Index) -> Value:
    f = indices.f
    if index.lanes > 1:
        return f.pack([load_constant(indices, literal, one) for one in indices.each_lane(index)])
    if index.is_fixed:
        place: Any = (*indices.coordinates(index), ...)
        return literal_element(literal[place])
    if id(literal) not in f.unit.tables:
        text = f"@? = private unnamed_addr constant {literal_table(literal)}, align 16"
        f.unit.tables[id(literal)] = f.unit.define("table", text)
    pointer = Pointer(f.unit.tables[id(literal)], literal.nbytes, 16)
    return Stored(pointer, Shape(type_of(literal), literal.shape)).load(indices, index)
