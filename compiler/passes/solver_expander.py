"""Spells out triangular-solve and cholesky as loops over rows or columns."""

from collections.abc import Sequence

from compiler.hlo import builder as b
from compiler.hlo.ir import Instruction, Module
from compiler.hlo.rewrite import rewrite_module
from compiler.hlo.term import Term
from compiler.hlo.types import F32, S32
from compiler.passes.op_expander import put, take

ROWS, COLUMNS = 1, 2


def _matrices(x: Instruction) -> Instruction:
    """With exactly one batch axis, and in at least f32."""
    x = b.convert(x, F32) if x.type.is_narrow_float else x
    return b.reshape(x, (x.shape.size // (x.dims[-2] * x.dims[-1]), *x.dims[-2:]))


def _flip(x: Instruction) -> Instruction:
    return b.transpose(x, (0, 2, 1))


def _position(x: Instruction, axis: int) -> Term:
    return Term(b.iota(x.shape.with_type(S32), axis))


def _product(x: Instruction, y: Instruction) -> Term:
    batch = {"lhs_batch_dims": (0,), "rhs_batch_dims": (0,)}
    axes = {**batch, "lhs_contracting_dims": (COLUMNS,), "rhs_contracting_dims": (ROWS,)}
    return Term(b.make("dot", x, y, shape=x.shape, **axes))


def _triangular_solve(i: Instruction) -> Instruction:
    a, rhs = map(_matrices, i.operands)
    lower, left, how = i.attrs["lower"], i.attrs["left_side"], i.attrs["transpose_a"]
    a = Term(a).conjugate().i if how == "ADJOINT" else a
    if (how != "NO_TRANSPOSE") == left:
        a, lower = _flip(a), not lower
    rhs, size = rhs if left else _flip(rhs), a.dims[-1]
    off_diagonal = _position(a, ROWS).compare("GT" if lower else "LT", _position(a, COLUMNS))

    def step(k: Instruction, *state: Instruction) -> Sequence[Instruction]:
        whole, strict, given, x = state
        k = k if lower else b.make("subtract", b.scalar(size - 1, S32), k)
        row = Term(take(given, ROWS, k)) - _product(take(strict, ROWS, k), x)
        if not i.attrs["unit_diagonal"]:
            row /= Term(b.spread(take(take(whole, ROWS, k), COLUMNS, k), row.i, (0,)))
        return [whole, strict, given, put(x, ROWS, k, row.i)]

    state = [a, Term(a).where(off_diagonal, 0).i, rhs, b.full(0, rhs.shape)]
    solved = b.counted_loop(S32, size, state, step)[-1]
    return solved if left else _flip(solved)


def _cholesky(i: Instruction) -> Instruction:
    def upper_as_lower(x: Instruction) -> Instruction:
        return x if i.attrs["lower"] else Term(_flip(x)).conjugate().i

    def step(k: Instruction, a: Instruction, low: Instruction) -> Sequence[Instruction]:
        known = _product(low, Term(_flip(take(low, ROWS, k))).conjugate().i)
        column = Term(take(a, COLUMNS, k)) - known
        root = Term(take(column.i, ROWS, k)).op("real").op("sqrt").to(a.type)
        pivot, row = Term(b.spread(root.i, column.i, (0,))), _position(column.i, ROWS)
        here = Term(b.broadcast(k, column.i.dims))
        below = (column / pivot).where(row.compare("GT", here), 0)
        return [a, put(low, COLUMNS, k, pivot.where(row.compare("EQ", here), below).i)]

    a = upper_as_lower(_matrices(i.operands[0]))
    return upper_as_lower(b.counted_loop(S32, a.dims[-1], [a, b.full(0, a.shape)], step)[-1])


def _expand(i: Instruction) -> Instruction | None:
    solve = {"triangular-solve": _triangular_solve, "cholesky": _cholesky}.get(i.opcode)
    if solve is None:
        return None
    return b.convert(b.reshape(solve(i), i.dims), i.type) if i.shape.size else b.full(0, i.shape)


def run(module: Module) -> Module:
    return rewrite_module(module, _expand)
