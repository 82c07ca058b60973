"""What a reduction may give when its order is not the reference's, or its operands are not exact."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from compiler.hlo import builder
from compiler.hlo.ir import Computation
from compiler.hlo.types import PRED, Array, ElementType, type_of
from compiler.interpreter import conversion, reductions
from compiler.interpreter.context import Context
from fuzzer.oracle.allowed import (
    UNDETERMINED,
    Chain,
    allowed,
    as_records,
    chain_of,
    errors,
    is_plain,
    join,
    provably_differ,
    undetermined_where,
    value_of,
    wide,
)
from fuzzer.oracle.arithmetic import MOST_TERMS
from fuzzer.oracle.freedoms import Freedoms
from fuzzer.oracle.rounding import growth, is_exact, precision_of, settle


def identity(opcode: str, type_: ElementType) -> Array:
    if opcode in ("maximum", "minimum") and type_.is_float:
        return conversion.convert(np.array([np.inf if opcode == "minimum" else -np.inf]), type_)
    ones = 1 if type_ is PRED else -1
    named = {"multiply": 1, "and": ones, "maximum": type_.lowest, "minimum": type_.highest}
    number = named.get(opcode, 0)
    return conversion.convert(np.array([number], np.uint64 if number > 0 else np.int64), type_)


def is_not_identity(opcode: str, init: Array) -> Any:
    value = value_of(init)
    type_ = type_of(value)
    lacks_one = type_.is_float and not type_.has_infinity and opcode in ("maximum", "minimum")
    return (errors(init) > 0) | (value != identity(opcode, type_)) | lacks_one


def _sum(f: Freedoms, value: Array, x: Array) -> Array:
    p, given, each = precision_of(value, f), errors(x).sum(-1), chain_of(x, f.regroup)
    terms = np.broadcast_to(each.terms, x.shape).sum(-1)
    terms = terms if f.distribute else np.minimum(terms, max(MOST_TERMS, x.shape[-1]))
    chain = Chain(each.mass.sum(-1), each.grain.min(-1), terms)
    charge = chain.mass * growth(p, terms - 1) + x.shape[-1] * p.tiny
    error = np.where((given == 0) & is_exact(p, chain), 0.0, given + charge)
    special = ~np.isfinite(wide(x))
    # An infinity or a NaN decides the sum, if the rest of it cannot overflow.
    finite_mass = np.where(special, 0, each.mass).sum(-1) if special.any() else chain.mass
    decides = not f.real_algebra and value.dtype.kind != "c"
    error = np.where(special.any(-1), np.where((given < np.inf) & decides, 0.0, UNDETERMINED), error)
    error = np.where(finite_mass * (1 + growth(p, terms)) < p.largest, error, UNDETERMINED)
    return settle(f, value, error, chain if f.regroup else None)


def _stays_in_range(f: Freedoms, factors: Array) -> Any:
    """Some order multiplies all the large factors first, and some all the small ones."""
    p, size, mass = precision_of(factors, f), np.abs(wide(factors)), chain_of(factors, f.distribute).mass
    mass = np.where(mass == 0, 1, mass)
    large, small = np.maximum(mass, 1).prod(-1), np.minimum(np.where(size > 0, size, mass), 1).prod(-1)
    top, bottom = p.largest / 2, p.normal * 2
    if f.real_algebra:
        top, bottom = min(top, p.tame), max(bottom, 1 / p.tame)
    return (large < top) & (small > bottom)


def _product(f: Freedoms, value: Array, x: Array) -> Array:
    p, size, given, each = precision_of(value, f), np.abs(wide(x)), errors(x), chain_of(x, f.distribute)
    zero = each.mass == 0
    mass = np.where(zero, 1, each.mass)
    chain = Chain(mass.prod(-1), np.where(zero, 1, each.grain).prod(-1), 1)
    exact = ~given.any(-1) & (is_exact(p, chain) | zero.any(-1))
    steps = np.broadcast_to(each.terms, x.shape).sum(-1)
    spread = np.where(given.any(-1), (size + given).prod(-1) * (1 + steps * 2.0**-52) - size.prod(-1), 0)
    error = np.where(exact, 0.0, spread + each.mass.prod(-1) * growth(p, steps) + p.tiny)
    return settle(f, value, np.where(_stays_in_range(f, x), error, UNDETERMINED))


def _extreme(f: Freedoms, opcode: str, value: Array, x: Array) -> Array:
    sign, given = 1 if opcode == "maximum" else -1, errors(x)
    signed, best = sign * wide(x), sign * wide(value)[..., None]
    # Only what can win, or tie with the winner, passes its error on.
    floor = (signed - given).max(-1, keepdims=True)
    error = np.where((signed + given >= floor) & ~np.isnan(best), given, 0).max(-1)
    return settle(f, value, np.where(given.max(-1) < np.inf, error, UNDETERMINED))


def by_one_op(f: Freedoms, opcode: str, x: Array, init: Array, in_order: bool) -> Array:
    if x.shape[-1] == 0:
        return init
    value = reductions.fold_natively(opcode, value_of(x), value_of(init), in_order)
    inexact, plain = type_of(value).is_inexact, is_plain(x) and is_plain(init)
    rounds = inexact and opcode in ("add", "multiply")
    if plain and not (rounds and (f.loose or not in_order)):
        result = value
    else:
        terms = np.concatenate(
            [init[..., None], x] if plain else [as_records(init)[..., None], as_records(x)], -1
        )
        if not inexact:
            result = allowed(value, errors(terms).max(-1))
        elif rounds:
            result = (_sum if opcode == "add" else _product)(f, value, terms)
        else:
            result = _extreme(f, opcode, value, terms)
    # HLO may apply the initial value any number of times.
    return undetermined_where(result, is_not_identity(opcode, init)) if f.open_choices else result


def _differ(first: Sequence[Array], second: Sequence[Array]) -> Array:
    return reduce(np.logical_or, map(provably_differ, first, second))


def obeys_laws(context: Context, reducer: Computation) -> bool:
    """Whether the reducer commutes and associates, on a fixed sample of small and large values."""
    count, random = len(reducer.parameters) // 2, np.random.RandomState(0)
    choices = np.array([-100, -2, -1, 0, 0, 1, 1, 2, 3, 7, 100, 1 << 20, (1 << 20) + 1, -(1 << 30)])

    def sample(type_: ElementType) -> Array:
        usable = (
            np.outer(choices[np.abs(choices) <= 100], (1, 0.375)).ravel() if type_.is_inexact else choices
        )
        return conversion.convert(random.choice(usable, (1, 512)), type_)

    a, b, c = ([sample(p.type) for p in reducer.parameters[:count]] for _ in range(3))

    def combined(x: Sequence[Array], y: Sequence[Array]) -> list[Array]:
        return context.apply(reducer, [*x, *y])

    ab = combined(a, b)
    return not (_differ(ab, combined(b, a)) | _differ(combined(ab, c), combined(a, combined(b, c)))).any()


def _absorb(context: Context, reducer: Computation, arrays: Sequence[Array], inits: Sequence[Array]) -> Array:
    """Where the initial values leave the elements as they are."""
    combined = context.apply(reducer, [*inits, *arrays])
    return ~_differ([value_of(x) for x in combined], [value_of(x) for x in arrays])


def of_nothing(context: Context, reducer: Computation, inits: Sequence[Array]) -> list[Array]:
    """The initial values, which may also be combined with themselves."""
    changed = ~_absorb(context, reducer, inits, inits)
    return [undetermined_where(x, changed) for x in inits]


def _inits_count(
    context: Context, reducer: Computation, arrays: Sequence[Array], starts: Sequence[Array]
) -> Any:
    """Rows whose result may turn on how often the initial values are applied, which may be never.

    It cannot if one element absorbs them, or all the elements together. Those that equal them are no
    proof, since padding does, and may be left out too.
    """
    absorbs = _absorb(context, reducer, arrays, starts)
    real = _differ([value_of(x) for x in starts], [value_of(x) for x in arrays])
    absorbed = absorbs.all(-1) | (absorbs & real).any(-1)
    if absorbed.all():
        return ~absorbed
    total = reductions.fold_in_pairs(
        context, reducer, [x[..., 1:] for x in arrays], [x[..., 0] for x in arrays]
    )
    return ~(absorbed | (real.all(-1) & _absorb(context, reducer, total, [x[..., 0] for x in starts])))


def in_any_order(
    context: Context, f: Freedoms, reducer: Computation, arrays: Sequence[Array], inits: Sequence[Array]
) -> list[Array]:
    """For a reducer that obeys the laws in general, but may not on these values: NaN, say."""
    length = arrays[0].shape[-1]
    orders = [np.arange(length), np.arange(length)[::-1], np.random.RandomState(0).permutation(length)]
    results = [
        reductions.fold_in_pairs(context, reducer, [x[..., order] for x in arrays], inits) for order in orders
    ]
    # A few orders can agree by luck, so the values themselves must commute too.
    rolled, starts = [np.roll(x, 1, -1) for x in arrays], [np.repeat(x[..., None], length, -1) for x in inits]
    started = context.apply(reducer, [*starts, *arrays])
    doubtful = _differ(context.apply(reducer, [*arrays, *rolled]), context.apply(reducer, [*rolled, *arrays]))
    doubtful |= _differ(context.apply(reducer, [*arrays, *starts]), started)
    rows = doubtful.any(-1) | (f.open_choices and _inits_count(context, reducer, arrays, starts))
    joined = [undetermined_where(reduce(join, same), np.asarray(rows)) for same in zip(*results, strict=True)]
    for k, part in enumerate(builder.elements(reducer.root)):
        if part.opcode == "multiply" and part.type.is_inexact:
            joined[k] = undetermined_where(joined[k], np.asarray(~_stays_in_range(f, arrays[k])))
    return joined
