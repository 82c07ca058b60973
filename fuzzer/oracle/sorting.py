"""Sorts, in which an uncertain key or a tie moves other elements."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from compiler.hlo.ir import Instruction
from compiler.hlo.types import Array
from compiler.interpreter import sorting
from compiler.interpreter.context import Value, one_or_tuple
from fuzzer.oracle import open_rules
from fuzzer.oracle.allowed import errors, join, per_row, undetermined_where, value_of, wide
from fuzzer.oracle.evaluator import Oracle, rule


def _pairs(length: int) -> tuple[Array, Array]:
    """Positions p < q to compare: all of them, or in a long row a sample at every scale."""
    if length <= sorting.ALL_PAIRS_LENGTH:
        first, second = np.triu_indices(length, 1)
        return first, second
    place = np.arange(length)
    steps = [1 << level for level in range((length - 1).bit_length())]
    firsts = [place[:-step] for step in steps] + [0 * place[1:], place[:-1]]
    seconds = [place[step:] for step in steps] + [place[1:], 0 * place[1:] + length - 1]
    return np.concatenate(firsts), np.concatenate(seconds)


def _covered(spans: Array, first: Array, last: Array, length: int) -> Array:
    """The positions within any of the pairs that `spans` marks."""
    edges = np.zeros((*spans.shape[:-1], length + 1), np.int64)
    *row, pair = np.nonzero(spans)
    np.add.at(edges, (*row, first[pair]), 1)
    np.add.at(edges, (*row, last[pair] + 1), -1)
    return np.asarray(edges.cumsum(-1)[..., :-1] > 0)


@rule("sort")
def _sort(oracle: Oracle, i: Instruction, *operands: Array) -> Value:
    axis = i.attrs["dimensions"][0] + 1
    rows = [x.swapaxes(axis, -1) for x in operands]
    shape, length = rows[0].shape, rows[0].shape[-1]
    if rows[0].size == 0 or length == 1:
        return one_or_tuple(operands)
    unsorted = sorting.comparer(oracle, i, rows)
    order = sorting.stable_order(lambda p, q: value_of(unsorted(p, q)), shape)
    rows = [np.take_along_axis(x, order, -1) for x in rows]
    first, second = _pairs(length)
    both = (np.array(np.r_[p, q], ndmin=len(shape)) for p, q in ((first, second), (second, first)))
    before, after = np.split(sorting.comparer(oracle, i, rows)(*both), 2, -1)
    unsure = errors(before) + errors(after) > 0
    reach = 0 if length <= sorting.ALL_PAIRS_LENGTH else second - first  # to the next pair sampled
    uncertain = _covered(unsure, np.maximum(first - reach, 0), np.minimum(second + reach, length - 1), length)
    # In a strict weak order, a row is runs of ties, each run before the next.
    adjacent = np.flatnonzero(second - first == 1)[: length - 1]
    steps = value_of(before)[..., adjacent]
    run = np.concatenate([np.zeros((*shape[:-1], 1), np.int64), steps.cumsum(-1)], -1)
    clear = ~(uncertain[..., first] | uncertain[..., second])
    wrong = (value_of(after) & ~unsure) | (clear & (value_of(before) != (run[..., first] < run[..., second])))
    # A certain tie with an uncertain element may be a NaN's, which ties with two that differ.
    broken = (wrong | ~(clear | unsure | value_of(before))).any(-1)
    if oracle.leaves_open(open_rules.inconsistent_order):  # even if these numbers happen to end in order
        broken |= _nan_ties(i, rows, steps) | _some_before_themselves(unsorted, shape)
        # A library's unstable sort may then run off the end of the array.
        oracle.mark_unsafe(per_row(broken) & (not i.attrs["is_stable"]))
    results = []
    for x in rows:
        unknown = uncertain | broken[..., None]
        if oracle.leaves_open(open_rules.unstable_ties) and not i.attrs["is_stable"]:
            unknown = unknown | _differing_ties(x, run, steps)
        results.append(undetermined_where(x, unknown).swapaxes(axis, -1))
    return one_or_tuple(results)


def _nan_ties(i: Instruction, rows: Sequence[Array], steps: Array) -> Any:
    """Rows in which a key that is NaN ties with one that is not. Such a comparator is no strict weak
    order on its type, and a sort may assume that it is."""
    keys = {p.attrs["number"] // 2 for p in i.attrs["to_apply"].live if p.opcode == "parameter"}
    nans = [np.isnan(wide(rows[k])) for k in keys if i.operands[k].type.is_inexact]
    return np.any([(~steps & (nan[..., 1:] != nan[..., :-1])).any(-1) for nan in nans], 0)


def _some_before_themselves(less: sorting.Less, shape: tuple[int, ...]) -> Any:
    """Rows on which the comparator is neither strict nor, as `LE` is, the opposite throughout."""
    place = np.arange(shape[-1]).reshape(*[1] * (len(shape) - 1), -1)
    before = value_of(less(place, place))
    return before.any(-1) & ~before.all(-1)


def _differing_ties(x: Array, run: Array, steps: Array) -> Array:
    differs = ~steps & (errors(join(x[..., 1:], x[..., :-1])) > 0)
    affected = np.zeros(run.shape, bool)
    *row, place = np.nonzero(differs)
    affected[(*row, run[(*row, place)])] = True
    return np.take_along_axis(affected, run, -1)
