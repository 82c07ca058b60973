"""Spells out Fourier transforms as products with small DFT matrices, by Cooley and Tukey's split."""

import math

import numpy as np

from compiler.errors import LimitError
from compiler.hlo import builder as b
from compiler.hlo import limits
from compiler.hlo.ir import Instruction, Module
from compiler.hlo.rewrite import rewrite_module
from compiler.hlo.shape import inverse, other_axes
from compiler.hlo.term import Term
from compiler.hlo.types import complex_type

_DIRECT = 16


def _roots(x: Instruction, rows: int, columns: int, n: int, sign: int) -> Instruction:
    turns = np.outer(np.arange(rows), np.arange(columns)) % n / n
    return b.constant(np.exp(sign * 2j * np.pi * turns).astype(x.type.dtype))


def _transform_rows(x: Instruction, sign: int) -> Instruction:
    rows, n = x.dims
    p = next((p for p in range(math.isqrt(n), 1, -1) if n % p == 0), None)
    if n <= _DIRECT or p is None:
        if n > limits.FFT_PRIME:
            raise LimitError(f"an fft length has the prime factor {n}; the limit is {limits.FFT_PRIME}")
        matrix = _roots(x, n, n, n, sign)
        return b.make("dot", x, matrix, lhs_contracting_dims=(1,), rhs_contracting_dims=(0,))
    q = n // p
    inner = _transform_axis(b.reshape(x, (rows, p, q)), 1, sign)
    turned = b.make("multiply", inner, b.broadcast(_roots(x, p, q, n, sign), inner.dims, (1, 2)))
    return b.reshape(b.transpose(_transform_axis(turned, 2, sign), (0, 2, 1)), x.dims)


def _transform_axis(x: Instruction, axis: int, sign: int) -> Instruction:
    order = (*other_axes(x.shape.rank, [axis]), axis)
    moved, n = b.transpose(x, order), x.dims[axis]
    rows = _transform_rows(b.reshape(moved, (x.shape.size // n, n)), sign)
    return b.transpose(b.reshape(rows, moved.dims), inverse(order))


def _expand(i: Instruction) -> Instruction | None:
    if i.opcode != "fft":
        return None
    (x,), kind, lengths = i.operands, i.attrs["fft_type"], i.attrs["fft_length"]
    if i.shape.size == 0:
        return b.full(0, i.shape)
    last, sign, n = x.shape.rank - 1, 1 if kind.startswith("I") else -1, lengths[-1]
    x = b.convert(x, complex_type(x.type.component))
    for axis in range(last + 1 - len(lengths), last):
        x = _transform_axis(x, axis, sign)
    if kind == "IRFFT":  # the missing half mirrors the given one
        mirrored = b.make("reverse", b.slice_axis(x, last, 1, n - n // 2), dimensions=(last,))
        x = b.make("concatenate", x, Term(mirrored).conjugate().i, dimensions=(last,))
    x = b.convert(_transform_axis(x, last, sign), i.type)
    if kind == "RFFT":
        return b.slice_axis(x, last, 0, i.dims[last])
    return (Term(x) * (1 / math.prod(lengths))).i if sign > 0 else x


def run(module: Module) -> Module:
    return rewrite_module(module, _expand)
