"""Bounds for dots and convolutions."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from itertools import product
from operator import or_
from typing import Any

import numpy as np

from compiler.hlo.ir import Instruction
from compiler.hlo.ops.linalg import accumulator_type
from compiler.hlo.shape import inverse, pick
from compiler.hlo.types import BF16, Array, type_of
from compiler.interpreter import linalg as reference
from compiler.interpreter.movement import permute
from fuzzer.oracle.allowed import (
    LARGE,
    UNDETERMINED,
    Chain,
    Precision,
    allowed,
    error_of,
    errors,
    is_plain,
    precision,
    value_of,
    wide,
)
from fuzzer.oracle.chains import chain_of, is_exact, lowest_bit, recentred
from fuzzer.oracle.evaluator import Oracle, rule
from fuzzer.oracle.freedoms import Freedoms
from fuzzer.oracle.rounding import finalize, growth, immoderate, precision_of
from fuzzer.oracle.tiles import Tile, assemble, cropped, dims_of, tiles

_OPERAND_TILE, _RESULT_TILE = 1 << 20, 1 << 17  # elements; large enough for BLAS to run at full speed
_SAMPLE = 8  # of the terms in a long sum, to see whether it can be exact at all


def _across(a: Array, b: Array, combine: Any, summary: Any, empty: Any) -> Any:
    """Combine a summary of each row of `a` with one of each column of `b`."""
    return combine(summary(a, -1, initial=empty)[..., None], summary(b, -2, initial=empty)[..., None, :])


def _meet(a: Array, b: Array) -> Any:
    """The results in which some product has both of its factors marked."""
    return a.any() and b.any() and a.astype(np.float32) @ b.astype(np.float32) > 0


def _with_non_finite(
    f: Freedoms, i: Instruction, value: Array, error: Array, a: Array, b: Array
) -> tuple[Array, Array]:
    """A NaN among the products decides their sum, and so do infinities if the rest cannot overflow."""
    x, y, ea, eb = wide(a), wide(b), errors(a), errors(b)
    nan_x, nan_y = np.isnan(x) & (ea == 0), np.isnan(y) & (eb == 0)
    positive_x, negative_x, positive_y, negative_y = x > ea, x < -ea, y > eb, y < -eb
    nan = _meet(nan_x, positive_y | negative_y | nan_y) | _meet(positive_x | negative_x, nan_y)
    if not f.real_algebra:
        # A zero in a convolution's input may be padding, which XLA skips and StableHLO multiplies.
        zero_x, zero_y = (x == 0) & (ea == 0) & (i.opcode == "dot"), (y == 0) & (eb == 0)
        inf_x, inf_y = np.isinf(x) & (ea == 0), np.isinf(y) & (eb == 0)
        nan = nan | _meet(nan_x | inf_x, zero_y) | _meet(zero_x, nan_y | inf_y)

        def infinite(with_positive: Array, with_negative: Array) -> Any:
            sides = (positive_x, with_positive), (negative_x, with_negative)
            return reduce(or_, (_meet(p & inf_x, q) | _meet(p, q & inf_y) for p, q in sides))

        up, down = infinite(positive_y, negative_y), infinite(negative_y, positive_y)
        nan = nan | (up & down)
        unsigned_x, unsigned_y = ~(positive_x | negative_x), ~(positive_y | negative_y)
        maybe_nan = _meet(inf_x, unsigned_y) | _meet(unsigned_x, inf_y)
        rest = np.where(inf_x, 0, np.abs(x) + ea) @ np.where(inf_y, 0, np.abs(y) + eb)
        is_small = rest * (1 + growth(precision_of(value, f), x.shape[-1])) < precision_of(value, f).largest
        decided = (up | down) & np.logical_not(maybe_nan) & is_small
        value = np.where(decided, np.where(up, np.inf, -np.inf).astype(value.dtype), value)
        error = np.where(decided, 0.0, error)
    return np.where(nan, value.dtype.type(np.nan), value), np.where(nan, 0.0, error)


def _lowest_bits(p: Precision, abs_sum: Array, x: Array, y: Array) -> Any:
    """A lower bound on the lowest bit of each sum's products. It is 0 if a few show that none is exact."""

    def of_first(count: int) -> Any:
        return _across(lowest_bit(x[..., :count]), lowest_bit(y[..., :count, :]), np.multiply, np.min, np.inf)

    if x.size + y.size > LARGE and not is_exact(p, Chain(abs_sum, of_first(_SAMPLE), 1)).any():
        return 0.0
    return of_first(x.shape[-1])


def _float_product(f: Freedoms, i: Instruction, a: Array, b: Array) -> Array:
    type_, x, y, ea, eb = type_of(value_of(a)), wide(a), wide(b), error_of(a), error_of(b)
    coarse = any(key == "algorithm" and ("16" in text or "tf32" in text) for key, text in i.annotations)
    p, count = precision(BF16 if coarse else type_, f.flush), a.shape[-1] * (2 if type_.is_complex else 1)
    size_x, size_y = np.abs(x), np.abs(y)
    inherited = (0.0 if is_plain(b) else size_x @ eb) + (0.0 if is_plain(a) else ea @ (size_y + eb))
    if f.distribute:
        left, right = chain_of(a), chain_of(b)
        count *= max(np.max(left.terms, initial=1) * np.max(right.terms, initial=1), 1)
        abs_sum, lsb = left.abs_sum @ right.abs_sum, _across(left.lsb, right.lsb, np.multiply, np.min, np.inf)
    else:
        abs_sum = size_x @ size_y + inherited
        lsb = _lowest_bits(p, abs_sum, x, y)
    chain = Chain(abs_sum, lsb, max(count, 1))
    if type_.is_complex or type_.bits == 64 or f.distribute or coarse:
        value = reference.matrix_product(*(np.ascontiguousarray(value_of(side)) for side in (a, b)))
        roundoff = abs_sum * growth(p, count + 2)
    else:
        value, roundoff = recentred(p, type_, x @ y, abs_sum, inherited, count)
        # Each product is rounded too, and a scale may move from an operand to the result.
        roundoff = roundoff + abs_sum * growth(p, 3)
    exact = is_exact(p, chain)
    if not (is_plain(a) and is_plain(b)):
        exact &= ~_across(errors(a), errors(b), np.logical_or, np.max, 0.0)
    error = np.where(exact, 0.0, inherited + roundoff + (count + 1) * p.tiny)
    error = np.where(abs_sum < p.largest, error, UNDETERMINED)
    if f.real_algebra:
        risky = _across(immoderate(p, [a]), immoderate(p, [b]), np.logical_or, np.max, False)
        error = np.where(risky, UNDETERMINED, error)
    # A dot that splits its operands into narrower parts makes NaN of an infinity.
    follows_ieee = not coarse and type_.is_float and (f.debatable_algebra or not f.real_algebra)
    if follows_ieee and not np.isfinite(abs_sum).all():
        value, error = _with_non_finite(f, i, value, error, a, b)
    # A sum starts from +0, though BLAS may start from its first term.
    return finalize(f, value + 0, error, chain if f.regroup else None)


def _matrix_tiles(a: Array, b: Array) -> Iterator[Tile]:
    """Small matrices go several to a tile, and large ones are cut into blocks of rows and of columns."""
    (*stack, m, k), n = a.shape, b.shape[-1]
    side = min(_OPERAND_TILE // max(k, 1), _RESULT_TILE)
    rows = min(m, side, max(math.isqrt(_RESULT_TILE), _RESULT_TILE // max(n, 1)))
    columns = min(n, side, _RESULT_TILE // max(rows, 1))
    together = min(side // max(rows, columns, 1), _RESULT_TILE // max(rows * columns, 1))
    for parts in product(tiles(tuple(stack), together), tiles((m,), rows), tiles((n,), columns)):
        yield sum(parts, ())


def _as_matrices(oracle: Oracle, i: Instruction, lhs: Array, rhs: Array, is_whole: bool = True) -> Array:
    a, b = reference.as_matrices(i, lhs, rhs)
    f, plain = oracle.freedoms, is_plain(a) and is_plain(b)
    in_order = is_whole and reference.is_ordered(a, b)
    if not type_of(value_of(a)).is_inexact or (plain and in_order and not f.relaxed):
        value = reference.matrix_product(*(np.ascontiguousarray(value_of(x)) for x in (a, b)))
        result = value if plain else allowed(value, _across(errors(a), errors(b), np.maximum, np.max, 0.0))
    else:
        parts = ((t, [_float_product(f, i, a[t[:3]], b[t[0], t[1], :, t[3]])]) for t in _matrix_tiles(a, b))
        (result,) = assemble((*a.shape[:3], b.shape[3]), parts)
    return reference.from_matrices(i, result)


def _convolution(oracle: Oracle, i: Instruction, lhs: Array, rhs: Array) -> Array:
    """As a matrix, the input is repeated for each place in the window, so only a part is laid out at once."""
    labels, window = i.attrs["dim_labels"], i.attrs["window"]
    images, features, *positions = pick(i.dims, labels.output)
    _, channels, *space = pick(lhs.shape[1:], labels.input)
    grouped = i.attrs["batch_group_count"] > 1  # then every image of a group is needed
    each = len(lhs) * channels * math.prod(w.size for w in window) * (images if grouped else 1)
    most = max(_OPERAND_TILE, rhs.size) // max(each, 1)
    # A batch is many small runs, each of which the reference may add in order.
    if images * math.prod(positions) <= most * len(lhs) or not i.shape.size:
        return _as_matrices(oracle, i, lhs, rhs)

    def part(some: slice, *tile: slice) -> tuple[Tile, list[Array]]:
        some = slice(0, images) if grouped else some
        sides = (some, slice(0, features), *tile)
        place = tuple(sides[axis] for axis in inverse(labels.output))
        smaller = i.with_attrs(window=cropped(window, tuple(space), tile))
        x = lhs if grouped else permute(permute(lhs, labels.input)[:, some], inverse(labels.input))
        smaller = replace(smaller, shape=i.shape.with_dims(dims_of(place)))
        return (slice(None), *place), [_as_matrices(oracle, smaller, x, rhs, is_whole=False)]

    parts = (part(*tile) for tile in tiles((1 if grouped else images, *positions), most))
    return assemble((len(lhs), *i.dims), parts)[0]


def _in_parts(f: Freedoms, i: Instruction, total: Array, parts: int) -> Array:
    """Each part is rounded to the narrow type, and so is each sum of parts."""
    chain, p = chain_of(total), precision(i.type, f.flush)
    rounded = chain.abs_sum * np.expm1(parts * p.ulp / 2) + parts * p.tiny
    rounded = np.where(chain.abs_sum < p.largest, rounded, UNDETERMINED)
    is_sure = (is_exact(p, chain) | ~np.isfinite(wide(total))) & (errors(total) == 0)
    return finalize(f, value_of(total), np.where(is_sure, 0.0, errors(total) + rounded), chain)


@rule("dot", "convolution")
def _product(oracle: Oracle, i: Instruction, *operands: Array) -> Array:
    lhs, rhs = (oracle.convert(x, accumulator_type(i)) for x in operands)
    result = (_as_matrices if i.opcode == "dot" else _convolution)(oracle, i, lhs, rhs)
    if i.type.is_narrow_float:
        f = oracle.freedoms
        parts = int(np.max(chain_of(result).terms, initial=1)) if f.narrow_products else oracle.parts
        result = _in_parts(f, i, result, parts) if parts > 1 else result
    return oracle.require_finite(oracle.convert(result, i.type))
