"""Large arrays are worked on a stretch at a time, so that the temporaries stay small and in the cache."""

from collections.abc import Callable

import numpy as np

from compiler.hlo.types import Array

STRETCH = (1 << 16) - 1  # elements; it is odd, so that what repeats with it does not line up with an axis


def by_stretches(function: Callable[..., Array], *arrays: Array) -> Array:
    """Applies an elementwise function to batches. It is given each flattened, as rows of a matrix.

    The arrays have the same shape, but for their number of rows.
    """
    dims, matrices = arrays[0].shape[1:], [x.reshape(len(x), -1) for x in arrays]
    size = matrices[0].shape[1]
    first = function(*(x[:, :STRETCH] for x in matrices))
    if size <= STRETCH:
        return first.reshape(len(first), *dims)
    whole = np.empty((len(first), size), first.dtype)
    whole[:, :STRETCH] = first
    for start in range(STRETCH, size, STRETCH):
        whole[:, start : start + STRETCH] = function(*(x[:, start : start + STRETCH] for x in matrices))
    return whole.reshape(len(first), *dims)
