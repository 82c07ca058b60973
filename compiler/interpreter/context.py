"""What ops that call a computation need of the evaluator that runs them."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from compiler.hlo.ir import Computation
from compiler.hlo.shape import Shape
from compiler.hlo.types import Array

Value = Any  # an array with a leading batch axis, or a tuple of values


class Context(Protocol):
    def call(self, computation: Computation, arguments: Sequence[Value]) -> Value: ...

    def apply(self, computation: Computation, arrays: Sequence[Array]) -> list[Array]: ...

    def fold(self, reducer: Computation, arrays: Sequence[Array], inits: Sequence[Array]) -> list[Array]: ...

    def alike(self, *arrays: Array) -> Sequence[Array]: ...

    def decide(self, choice: Array) -> Array: ...

    def anything(self, shape: Shape) -> Array: ...

    def on_rows(self, rows: Array, batch: int) -> AbstractContextManager[None]: ...

    def take_step(self) -> bool: ...


def one_or_tuple(arrays: Sequence[Array]) -> Value:
    return arrays[0] if len(arrays) == 1 else tuple(arrays)
