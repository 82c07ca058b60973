"""The LAPACK routines that JAX calls, on one matrix at a time, in f64 or c128.

A routine gives None for a result that the call leaves unspecified, such as vectors that were not asked for.
"""

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from compiler.errors import UnsupportedError
from compiler.hlo.types import Array

Options = Mapping[str, str]
Results = Sequence[Any]


def _scipy(name: str, a: Array, *others: Any, **named: Any) -> Any:
    """SciPy takes a third of a second to import, so only programs that call LAPACK do that."""
    return import_module("scipy.linalg").get_lapack_funcs(name, [a])(a, *others, **named)


def _potrf(options: Options, a: Array) -> Results:
    return tuple(_scipy("potrf", a, lower=options["uplo"] == "L", clean=False))


def _getrf(_: Options, a: Array) -> Results:
    factors, pivots, info = _scipy("getrf", a)
    return factors, pivots + 1, info


def _geqp3(_: Options, a: Array, leading_columns: Array) -> Results:
    if leading_columns.any():
        raise UnsupportedError("unsupported op: LAPACK's geqp3 with columns that are fixed in advance")
    return tuple(_scipy("geqp3", a)[:3])


def _reflected(reflectors: Array, scales: Array, x: Array, adjoint: bool = False) -> Array:
    """Q x, or with Q's adjoint, where Q is the product of the Householder reflectors in the columns."""
    vectors = np.tril(reflectors, -1) + np.eye(*reflectors.shape)
    for k in range(len(scales)) if adjoint else reversed(range(len(scales))):
        v, scale = vectors[:, k], scales[k].conj() if adjoint else scales[k]
        x = x - scale * np.outer(v, v.conj() @ x)
    return x


def _ormqr(options: Options, reflectors: Array, scales: Array, x: Array) -> Results:
    adjoint = options["transpose"] == "true"
    if options["left"] == "true":
        return [_reflected(reflectors, scales, x, adjoint)]
    return [_reflected(reflectors, scales, x.conj().T, not adjoint).conj().T]


def _gtsv(_: Options, below: Array, diagonal: Array, above: Array, x: Array) -> Results:
    """The three diagonals have one length. The first entry below and the last above are not used."""
    solution, info = _scipy("gesv", np.diag(below[1:], -1) + np.diag(diagonal) + np.diag(above[:-1], 1), x)[
        2:
    ]
    return None, None, None, solution, info


def _gehrd(_: Options, a: Array) -> Results:
    return tuple(_scipy("gehrd", a)) if len(a) > 1 else (a, None, 0)


def _sytrd(options: Options, a: Array) -> Results:
    if len(a) == 1:
        return a.real, a[0].real, None, None, 0
    return tuple(_scipy("hetrd" if a.dtype.kind == "c" else "sytrd", a, lower=options["uplo"] == "L"))


def _syevd(options: Options, a: Array) -> Results:
    values, vectors = np.linalg.eigh(a, "L" if options["uplo"] == "L" else "U")
    return vectors if options["mode"] == "V" else None, values, 0


def _gesdd(options: Options, a: Array) -> Results:
    left, values, right = np.linalg.svd(a, full_matrices=options["mode"] == "A")
    return (None, values, None, None, 0) if options["mode"] == "N" else (None, values, left, right, 0)


def _geev(options: Options, a: Array) -> Results:
    values, *vectors = import_module("scipy.linalg").eig(a, left=True)
    asked = (options[side] == "V" for side in ("compute_left", "compute_right"))
    parts = [values] if a.dtype.kind == "c" else [values.real, values.imag]
    return *parts, *(x if wanted else None for x, wanted in zip(vectors, asked, strict=True)), 0


def _gees(options: Options, a: Array) -> Results:
    gees = import_module("scipy.linalg").get_lapack_funcs("gees", [a])
    form, selected, *values, vectors, _, info = gees(lambda *_: None, a)
    return form, vectors if options["mode"] == "V" else None, *values, selected, info


ROUTINES: dict[str, Callable[..., Results]] = {
    "potrf": _potrf,
    "getrf": _getrf,
    "geqrf": lambda _, a: _scipy("geqrf", a)[:2],
    "geqp3": _geqp3,
    "orgqr": lambda _, reflectors, scales: [_reflected(reflectors, scales, np.eye(*reflectors.shape))],
    "ormqr": _ormqr,
    "gtsv": _gtsv,
    "gehrd": _gehrd,
    "sytrd": _sytrd,
    "syevd": _syevd,
    "gesdd": _gesdd,
    "geev": _geev,
    "gees": _gees,
}
# These iterate until they converge, which they cannot on a NaN or an infinity.
ITERATIVE = frozenset(("syevd", "gesdd", "geev", "gees"))
