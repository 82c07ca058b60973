"""Large arrays are bounded one tile at a time.

A rule makes dozens of f64 temporaries. On a tile they stay in the cache, and they never add up to much.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product

import numpy as np

from compiler.hlo.attributes import Window
from compiler.hlo.shape import Dims
from compiler.hlo.types import Array
from fuzzer.oracle.allowed import LARGE, compact, has_chain, is_plain, store, value_of

Tile = tuple[slice, ...]


def tiles(dims: Dims, most: int) -> Iterator[Tile]:
    """Cover an array in row-major order, with at most `most` elements in a tile, but at least one."""
    steps = []
    for size in reversed(dims):
        steps.append(max(min(size, most), 1))
        most //= max(size, 1)
    starts = (range(0, size or 1, step) for size, step in zip(dims, reversed(steps), strict=True))
    for corner in product(*starts):
        sides = zip(corner, reversed(steps), dims, strict=True)
        yield tuple(slice(start, min(start + step, size)) for start, step, size in sides)


def dims_of(tile: Tile) -> Dims:
    return tuple(side.stop - side.start for side in tile)


def assemble(shape: Dims, parts: Iterable[tuple[Tile, Sequence[Array]]]) -> list[Array]:
    """Whole arrays, from each tile of them. They hold only the fields that some tile needs."""
    wholes: list[Array] = []
    for tile, arrays in parts:
        if arrays[0].shape == shape:
            return list(arrays)
        wholes = wholes or [np.zeros(shape, value_of(x).dtype) for x in arrays]
        for k, x in enumerate(arrays):
            if not is_plain(x):
                wholes[k] = compact(wholes[k], has_chain(x))
            store(wholes[k][tile], x)
    return wholes


def elementwise(function: Callable[..., Array], *operands: Array) -> Array:
    """Operands may have a batch of 1, and may lack all the other axes."""
    if all(x.size <= LARGE for x in operands):
        return function(*operands)
    shape = (max(map(len, operands)), *max((x.shape for x in operands), key=len)[1:])
    whole = [np.broadcast_to(x.reshape(x.shape + (1,) * (len(shape) - x.ndim)), shape) for x in operands]
    return assemble(shape, ((t, [function(*(x[t] for x in whole))]) for t in tiles(shape, LARGE)))[0]


def cropped(window: Sequence[Window], dims: Dims, tile: Tile) -> tuple[Window, ...]:
    """A window over an array of `dims`, with its padding changed so that it has only the tile's positions."""
    found = []
    for w, size, side in zip(window, dims, tile, strict=True):
        start, end = side.start * w.stride, (side.stop - 1) * w.stride + w.span
        found.append(w._replace(low=w.low - start, high=w.high + end - w.padding.padded(size)))
    return tuple(found)
