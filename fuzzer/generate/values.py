"""Pools of element values, by flavour.

They come from raw random bits by exact arithmetic, since numpy promises to keep only its bit
streams the same from release to release.
"""

import math
from collections.abc import Sequence
from enum import IntEnum
from functools import cache

import numpy as np

from compiler.hlo.shape import Dims
from compiler.hlo.types import F64, PRED, Array, ElementType
from compiler.interpreter.conversion import convert, from_bits
from compiler.interpreter.elementwise import make_complex

POOL = 1 << 12


class Flavour(IntEnum):
    COUNTING = 0  # 0 to 3, and floats from a quarter to 1: valid as an index, a count or a logarithm
    SMALL = 1  # near zero; floats are multiples of a quarter, so their sums are exact in any order
    POSITIVE = 2  # integers below 64; floats between 0 and 1, with every bit in use
    ORDINARY = 3  # integers of any size, evenly; floats of a few powers of two around 1
    WIDE = 4  # of every magnitude
    MIXED = 5  # ordinary, with edge values among them
    EDGES = 6  # where types and operations change behaviour


def _integer_edges(type_: ElementType) -> list[int]:
    powers = [1 << k for k in (1, 2, 3, 4, 5, 7, 8, 15, 16, 23, 24, 31, 32, 53, 63) if k < type_.bits]
    near = [sign * (power + step) for power in powers for step in (-1, 0, 1) for sign in (1, -1)]
    ends = [0, 1, -1, type_.lowest, type_.highest, type_.lowest + 1, type_.highest - 1]
    return [value % (1 << 64) for value in near + ends * (1 + len(near) // 8)]


def _float_edges(type_: ElementType) -> list[float]:
    info = type_.finfo
    largest, normal, least = float(info.max), float(info.smallest_normal), float(info.smallest_subnormal)
    sizes = [0.0, 0.0, 0.0, 1.0, 1.0, math.inf, math.inf, math.nan, largest, normal, least, normal - least]
    sizes += [0.5, 1.5, 2.5, 0.5 - float(info.eps) / 4, 1 + float(info.eps), 1 / float(info.eps) + 1]
    limits = [2.0**k + step for k in (7, 8, 15, 16, 31, 32, 63, 64) for step in (-1, 0)]
    sizes += [size for size in limits if size <= largest]
    return [sign * size for size in sizes for sign in (1, -1)]


def _pools(type_: ElementType, seed: int) -> Array:
    bits, pick = np.random.PCG64(seed).random_raw((2, POOL))
    signed, choice = bits.view(np.int64), (pick >> np.uint64(8)).astype(np.int64)
    if type_ is PRED:
        return np.stack([choice % 16 < ones for ones in (8, 8, 15, 8, 1, 4, 12)])
    if type_.is_integer:
        edges = np.array(_integer_edges(type_), np.uint64).view(np.int64)
        width = choice % type_.bits
        rows = [choice % 4, choice % 17 - 8, choice % 64, signed, signed >> 63 - width]
    else:
        edges, fraction = np.array(_float_edges(type_)), (bits >> np.uint64(11)) * 2.0**-53
        sign, reach = np.where(pick & np.uint64(1), -1, 1), min(int(type_.finfo.maxexp) - 2, 66)
        ordinary, wide = (sign * np.ldexp(1 + fraction, choice % (2 * r + 1) - r - 1) for r in (2, reach))
        rows = [(choice % 4 + 1) / 4, (choice % 33 - 16) / 4, fraction, ordinary, wide]
    edge = edges[choice % len(edges)]
    table = np.stack([*rows, np.where(pick % np.uint64(5) == 0, edge, rows[3]), edge])
    with np.errstate(all="ignore"):
        return convert(table, type_) if table.dtype == F64.dtype else from_bits(table.view(np.uint64), type_)


@cache
def pools(type_: ElementType) -> Array:
    """With the axes (flavour, POOL)."""
    if type_.is_complex:
        return make_complex(_pools(type_.component, 1), _pools(type_.component, 2))
    return _pools(type_, type_.bits)


def draw(bits: np.random.PCG64, type_: ElementType, dims: Dims, flavours: Sequence[Flavour]) -> Array:
    """One array of `dims` in each flavour."""
    places = bits.random_raw((len(flavours), math.prod(dims))).view(np.int64) & (POOL - 1)
    return np.asarray(pools(type_)[np.array(flavours)[:, None], places].reshape(len(flavours), *dims))
