"""What a reduction may give when its order is not the reference's, or its operands are not exact."""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from compiler.hlo import builder
from compiler.hlo.ir import Computation
from compiler.hlo.types import PRED, Array, ElementType, type_of
from compiler.interpreter.context import Context
from compiler.interpreter.conversion import convert
from compiler.interpreter.reductions import fold_in_pairs, fold_natively, native_op
from fuzzer.oracle.allowed import (
    LARGE,
    UNDETERMINED,
    Chain,
    alike,
    allowed,
    errors,
    is_plain,
    join,
    provably_differ,
    undetermined_where,
    value_of,
    wide,
)
from fuzzer.oracle.chains import MOST_TERMS, chain_of, is_exact, recentred
from fuzzer.oracle.freedoms import Freedoms
from fuzzer.oracle.rounding import finalize, growth, precision_of

Arrays = Sequence[Array]


def identity(opcode: str, type_: ElementType) -> Array:
    if opcode in ("maximum", "minimum") and type_.is_float:
        return convert(np.array([np.inf if opcode == "minimum" else -np.inf]), type_)
    ones = 1 if type_ is PRED else -1
    named = {"multiply": 1, "and": ones, "maximum": type_.lowest, "minimum": type_.highest}
    number = named.get(opcode, 0)
    return convert(np.array([number], np.uint64 if number > 0 else np.int64), type_)


def _is_not_identity(opcode: str, init: Array) -> Any:
    """A format without infinity has no identity for maximum or minimum."""
    value = value_of(init)
    type_ = type_of(value)
    lacks_one = type_.is_float and not type_.has_infinity and opcode in ("maximum", "minimum")
    return (errors(init) > 0) | (value != identity(opcode, type_)) | lacks_one


class _Totals(NamedTuple):
    """Of the terms of a sum."""

    value: Array  # in f64
    inherited: Array
    abs_sum: Array
    finite_sum: Array  # of the absolute values that are finite
    terms: Array  # those that are not zero, since adding zero is exact
    non_finite: Array  # how many
    nans: Array
    lsb: Array

    @staticmethod
    def of(f: Freedoms, x: Array) -> "_Totals":
        each, values = chain_of(x, f.regroup), wide(x)
        abs_sum, inherited = each.abs_sum.sum(-1), np.sum(errors(x), -1)
        terms, none = np.where(each.abs_sum == 0, 0, each.terms).sum(-1), np.zeros(abs_sum.shape)
        if np.isfinite(abs_sum).all():
            return _Totals(values.sum(-1), inherited, abs_sum, abs_sum, terms, none, none, each.lsb.min(-1))
        special = ~np.isfinite(values)
        finite_sum, nans = np.where(special, 0, each.abs_sum).sum(-1), (np.isnan(values) & (errors(x) == 0))
        counts = special.sum(-1), nans.sum(-1)
        return _Totals(values.sum(-1), inherited, abs_sum, finite_sum, terms, *counts, each.lsb.min(-1))

    def plus(self, other: "_Totals") -> "_Totals":
        return _Totals(*map(np.add, self, other))._replace(lsb=np.minimum(self.lsb, other.lsb))


def _sum(f: Freedoms, value: Array, parts: Arrays) -> Array:
    p, type_, length = precision_of(value, f), type_of(value), sum(x.shape[-1] for x in parts)
    t = reduce(_Totals.plus, (_Totals.of(f, x) for x in parts))
    terms = np.maximum(t.terms if f.distribute else np.minimum(t.terms, max(MOST_TERMS, length)), 1)
    chain = Chain(t.abs_sum, t.lsb, terms)
    exact = (t.inherited == 0) & is_exact(p, chain)
    if type_.is_complex or type_.bits == 64 or f.distribute:
        roundoff = t.abs_sum * growth(p, terms - 1)
    else:
        centre, roundoff = recentred(p, type_, t.value, t.abs_sum, t.inherited, terms)
        value = np.where(exact | (t.non_finite > 0), value, centre)
    error = np.where(exact, 0.0, t.inherited + roundoff + length * p.tiny)
    # An infinity decides the sum, if the rest of it cannot overflow. A NaN does so in any case.
    decides = not f.real_algebra and type_.is_float
    error = np.where(t.non_finite > 0, np.where((t.inherited < np.inf) & decides, 0.0, UNDETERMINED), error)
    error = np.where(t.finite_sum * (1 + growth(p, terms)) < p.largest, error, UNDETERMINED)
    if type_.is_float and (f.debatable_algebra or not f.real_algebra):
        error = np.where(t.nans > 0, 0.0, error)
    return finalize(f, value, error, chain if f.regroup else None)


def _stays_in_range(f: Freedoms, factors: Array) -> Any:
    """Some order multiplies all the large factors first, and some all the small ones."""
    p, size = precision_of(factors, f), np.abs(wide(factors))
    abs_sum = chain_of(factors, f.distribute).abs_sum
    abs_sum = np.where(abs_sum == 0, 1, abs_sum)
    large, small = np.maximum(abs_sum, 1).prod(-1), np.minimum(np.where(size > 0, size, abs_sum), 1).prod(-1)
    top, bottom = p.largest / 2, p.normal * 2
    if f.real_algebra:
        top, bottom = min(top, p.moderate), max(bottom, 1 / p.moderate)
    return (large < top) & (small > bottom)


def _product(f: Freedoms, value: Array, x: Array) -> Array:
    p, size, given, each = precision_of(value, f), np.abs(wide(x)), errors(x), chain_of(x, f.distribute)
    zero = each.abs_sum == 0
    abs_sum = np.where(zero, 1, each.abs_sum)
    chain = Chain(abs_sum.prod(-1), np.where(zero, 1, each.lsb).prod(-1), 1)
    exact = ~given.any(-1) & (is_exact(p, chain) | zero.any(-1))
    steps = np.broadcast_to(each.terms, x.shape).sum(-1)
    spread = np.where(given.any(-1), (size + given).prod(-1) * (1 + steps * 2.0**-52) - size.prod(-1), 0)
    error = np.where(exact, 0.0, spread + each.abs_sum.prod(-1) * growth(p, steps) + p.tiny)
    return finalize(f, value, np.where(_stays_in_range(f, x), error, UNDETERMINED))


def _extreme(f: Freedoms, opcode: str, value: Array, x: Array) -> Array:
    sign, given = 1 if opcode == "maximum" else -1, errors(x)
    signed, best = sign * wide(x), sign * wide(value)[..., None]
    # Only what can win, or tie with the winner, passes its error on.
    floor = (signed - given).max(-1, keepdims=True)
    error = np.where((signed + given >= floor) & ~np.isnan(best), given, 0).max(-1)
    return finalize(f, value, np.where(given.max(-1) < np.inf, error, UNDETERMINED))


def by_one_op(f: Freedoms, opcode: str, x: Array, init: Array, in_order: bool) -> Array:
    value = fold_natively(opcode, value_of(x), value_of(init), in_order)
    inexact, plain = type_of(value).is_inexact, is_plain(x) and is_plain(init)
    rounds = inexact and opcode in ("add", "multiply")
    if plain and not (rounds and (f.relaxed or not in_order)):
        return value
    step = max(LARGE * x.shape[-1] // max(x.size, 1), 1)
    parts = [x[..., start : start + step] for start in range(0, x.shape[-1], step)]
    if opcode == "add" and inexact:
        return _sum(f, value, [np.concatenate(alike(init[..., None], parts[0]), -1), *parts[1:]])
    if len(parts) > 1 and not rounds:  # the grouping changes nothing
        return reduce(lambda total, part: by_one_op(f, opcode, part, total, in_order), parts, init)
    terms = np.concatenate(alike(init[..., None], x), -1)
    if rounds:
        return _product(f, value, terms)
    return _extreme(f, opcode, value, terms) if inexact else allowed(value, errors(terms).max(-1))


def _differ(first: Iterable[Array], second: Iterable[Array]) -> Array:
    return reduce(np.logical_or, map(provably_differ, first, second))


def _order_matters(context: Context, reducer: Computation, a: Arrays, b: Arrays) -> Array:
    return _differ(context.apply(reducer, [*a, *b]), context.apply(reducer, [*b, *a]))


def is_reorderable(context: Context, reducer: Computation) -> bool:
    """Whether the reducer commutes and associates, on a fixed sample of small and large values."""
    count, random = len(reducer.parameters) // 2, np.random.RandomState(0)
    integers = np.array([-100, -2, -1, 0, 0, 1, 1, 2, 3, 7, 100, 1 << 20, (1 << 20) + 1, -(1 << 30)])
    floats = np.outer(integers[np.abs(integers) <= 100], (1, 0.375)).ravel()

    def sample(type_: ElementType) -> Array:
        return convert(random.choice(floats if type_.is_inexact else integers, (1, 512)), type_)

    a, b, c = ([sample(p.type) for p in reducer.parameters[:count]] for _ in range(3))
    ab, bc = context.apply(reducer, [*a, *b]), context.apply(reducer, [*b, *c])
    grouping_matters = _differ(context.apply(reducer, [*ab, *c]), context.apply(reducer, [*a, *bc]))
    return not (grouping_matters | _order_matters(context, reducer, a, b)).any()


def _absorb(context: Context, reducer: Computation, arrays: Arrays, inits: Arrays) -> Array:
    """Where the initial values leave the elements as they are."""
    return ~_differ(map(value_of, context.apply(reducer, [*inits, *arrays])), map(value_of, arrays))


def inits_matter(context: Context, reducer: Computation, arrays: Arrays, inits: Arrays, padded: bool) -> Any:
    """Rows whose result may depend on how often the initial values are applied, which may be never.

    It cannot if they are the identity, or if one element absorbs them, or all the elements together.
    In `padded` rows an element that equals them is no proof, since padding does, and may be left out too.
    """
    if not arrays[0].size:
        return ~_absorb(context, reducer, inits, inits)
    matter: Any = True
    if opcode := native_op(reducer):
        matter = _is_not_identity(opcode, inits[0])
        # What one rounding absorbs, many need not.
        if not matter.any() or (reducer.root.type.is_inexact and opcode in ("add", "multiply")):
            return matter
    starts = [np.broadcast_to(x[..., None], arrays[0].shape) for x in inits]
    absorbs = _absorb(context, reducer, arrays, starts)
    real = _differ(map(value_of, starts), map(value_of, arrays)) | (not padded)
    matter = matter & ~(absorbs.all(-1) | (absorbs & real).any(-1))
    if not matter.any():
        return False
    total = fold_in_pairs(context, reducer, [x[..., 1:] for x in arrays], [x[..., 0] for x in arrays])
    return matter & ~(real.all(-1) & _absorb(context, reducer, total, inits))


def reordered(context: Context, f: Freedoms, reducer: Computation, arrays: Arrays, inits: Arrays) -> Arrays:
    """For a reducer that commutes and associates in general, but may not on these values, such as NaN."""
    length = arrays[0].shape[-1]
    orders = [np.arange(length), np.arange(length)[::-1], np.random.RandomState(0).permutation(length)]
    results = [fold_in_pairs(context, reducer, [x[..., order] for x in arrays], inits) for order in orders]
    # A few orders can agree by luck, so the values themselves must commute too.
    rolled, starts = [np.roll(x, 1, -1) for x in arrays], [np.repeat(x[..., None], length, -1) for x in inits]
    rows = np.any([_order_matters(context, reducer, arrays, other) for other in (rolled, starts)], (0, -1))
    joined = [undetermined_where(reduce(join, same), rows) for same in zip(*results, strict=True)]
    for k, part in enumerate(builder.elements(reducer.root)):
        if part.opcode == "multiply" and part.type.is_inexact:
            joined[k] = undetermined_where(joined[k], ~_stays_in_range(f, arrays[k]))
    return joined
