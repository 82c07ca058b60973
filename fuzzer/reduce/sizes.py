"""The first pass on a case with large arrays: a few bold steps, from the smallest sizes up."""

from collections.abc import Iterator
from functools import partial

from fuzzer.check.check import is_large
from fuzzer.generate.reshaping import capping, resizing
from fuzzer.reduce.edit import Editor, Proposal
from fuzzer.reduce.shapes import rebuilt


def _divided(old: int, factor: int, size: int, _: int) -> int:
    return size // factor if size == old else size


def _all_divided(factor: int, size: int, _: int) -> int:
    """Unlike a cap, this keeps the ratios that a concatenate or a split needs."""
    return size // factor if size >= 2 * factor and size % factor == 0 else size


def large_sizes(e: Editor) -> Iterator[Proposal]:
    if not is_large(e.module):
        return
    shapes = [leaf for i in e.module.all_instructions() for leaf in i.shape.leaves()]
    largest = max(shape.size for shape in shapes)
    sizes = sorted(
        {size for shape in shapes if 4 * shape.size > largest for size in shape.dims}, reverse=True
    )
    changes = [capping(cap) for cap in (4, 64, 256, 4096, 1 << 16) if cap < sizes[0]]
    for factor in (16, 2):
        changes.append(resizing(partial(_all_divided, factor)))
        changes += [resizing(partial(_divided, size, factor)) for size in sizes if size >= factor]
    yield from (partial(rebuilt, e, change) for change in changes)
