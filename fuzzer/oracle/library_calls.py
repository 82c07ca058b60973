"""Bounds for custom calls to LAPACK and to special functions.

LAPACK's routines are backward stable: each gives the exact result for a matrix close to the one that it
was given. So a result's radius is how far it moves when the matrix moves by that much.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from compiler.hlo.definitions import definition_of
from compiler.hlo.ir import Instruction
from compiler.hlo.ops.calls import SPECIAL_FUNCTIONS, is_known_call, options, routine
from compiler.hlo.shape import flatten
from compiler.hlo.types import Array
from compiler.interpreter import Interpreter, library
from compiler.interpreter.context import Value, one_or_tuple
from compiler.interpreter.lapack import Results
from fuzzer.oracle.allowed import UNDETERMINED, Precision, allowed, errors, precision, value_of, wide
from fuzzer.oracle.evaluator import Oracle, rule
from fuzzer.oracle.freedoms import Freedoms
from fuzzer.oracle.rounding import finalize, precision_of, rounding

_ULPS_PER_ROW = 4  # the backward error, relative to the norm; it counts the reference's own in f64
# Each probe moves every element by a normal variate, scaled to twice the bound on the whole change. A
# result then moves by less than its worst case with a chance of 0.38; in all the probes, under 1e-10.
_PROBES = 24


class _Problem(NamedTuple):
    """One matrix of a call."""

    i: Instruction
    operands: Sequence[Array]
    changes: Sequence[float]  # for each operand, a bound on the norm of its error and its backward error
    results: Results
    roundoff: float  # relative to a norm


def _norm(x: Any) -> float:
    return float(np.sqrt((np.abs(x) ** 2).sum()))


def _by_probing(problem: _Problem, changes: Sequence[float]) -> list[Any]:
    """For a direct method. Where a pivot or a reflector's sign could go either way, opposite probes do
    not move the results by opposite amounts, and nothing is determined."""
    rng, centres = np.random.default_rng(0), problem.results
    known = [k for k, centre in enumerate(centres) if centre is not None]
    moves: dict[int, Any] = dict.fromkeys(known, 0.0)
    bends: dict[int, Any] = dict.fromkeys(known, 0.0)
    for _ in range(_PROBES):
        steps = []
        for x, change in zip(problem.operands, changes, strict=True):
            real, imag = 2 * change * rng.standard_normal((2, *x.shape))
            steps.append(real + 1j * imag if x.dtype.kind == "c" else real)
        up, down = (
            library.on_one_matrix(
                problem.i, [x + sign * s for x, s in zip(problem.operands, steps, strict=True)]
            )
            for sign in (1, -1)
        )
        for k in known:
            forth, back = np.subtract(up[k], centres[k]), np.subtract(down[k], centres[k])
            if np.asarray(centres[k]).dtype.kind == "i" and (np.any(forth) or np.any(back)):
                return [UNDETERMINED] * len(centres)
            moves[k] = np.maximum(moves[k], np.maximum(np.abs(forth), np.abs(back)))
            bends[k] = np.maximum(bends[k], np.abs(forth + back))
    radii: list[Any] = [UNDETERMINED] * len(centres)
    for k in known:
        noise = problem.roundoff * np.abs(centres[k]).max(initial=0)
        if not np.all(bends[k] <= moves[k] / 2 + noise):
            return [UNDETERMINED] * len(centres)
        radii[k] = 0.0 if np.asarray(centres[k]).dtype.kind == "i" else moves[k] + noise
    return radii


def _direct(problem: _Problem) -> list[Any]:
    return _by_probing(problem, problem.changes)


def _potrf(problem: _Problem) -> list[Any]:
    """If the matrix is not positive definite, `info` says so and the factor is left half done."""
    factor, info = _direct(problem)
    return [UNDETERMINED if problem.results[1] else factor, info]


def _getrf(problem: _Problem) -> list[Any]:
    """Elimination's backward error grows with |L||U|. `info` names a pivot that is exactly zero."""
    sizes, steps = np.abs(problem.results[0]), min(problem.results[0].shape)
    growth = _norm((np.tril(sizes, -1) + np.eye(*sizes.shape))[:, :steps] @ np.triu(sizes)[:steps])
    factors, pivots, info = _by_probing(problem, [problem.changes[0] + problem.roundoff * growth])
    may_be_singular = not np.diagonal(sizes > factors).all()
    return [factors, pivots, UNDETERMINED if may_be_singular else info]


def _by_reflectors(problem: _Problem, scales: int) -> list[Any]:
    """`scales` numbers the result that holds each Householder reflector's scale.

    A column that is nearly reduced is negated, by a scale of 2. If it rounds to being exactly reduced,
    LAPACK leaves it alone, by a scale of 0. No probe lands on that jump.
    """
    radii, values = _direct(problem), problem.results[scales]
    may_jump = values is not None and np.any(np.abs(values - 2) <= radii[scales])
    return [UNDETERMINED] * len(radii) if may_jump else radii


def _sytrd(problem: _Problem) -> list[Any]:
    """A Hermitian matrix has a real diagonal. If this one does not, the imaginary parts may stay there."""
    reduced, *others = _by_reflectors(problem, scales=3)
    return [reduced + np.diag(np.abs(np.diagonal(problem.operands[0]).imag)), *others]


def _gtsv(problem: _Problem) -> list[Any]:
    *diagonals, solutions = problem.changes
    radii = _by_probing(problem, [sum(diagonals)] * 3 + [solutions])
    return [UNDETERMINED] * 5 if problem.results[-1] else radii


def _up_to_sign(vectors: Array | None, values: Array, change: float, has_null_space: bool = False) -> Any:
    """A column is fixed only if its value is well apart from the others, and then up to its sign or phase."""
    if vectors is None:
        return UNDETERMINED
    others = np.append(values, 0) if has_null_space else values
    distances = np.abs(values[:, None] - others) + np.diag(np.full(len(others), np.inf))[: len(values)]
    turn = np.full(vectors.shape[1], np.inf)
    turn[: len(values)] = 4 * change / np.minimum(distances.min(axis=1), np.abs(values).max())
    return np.where(turn < 0.1, 2 * np.abs(vectors) + turn, UNDETERMINED)


def _syevd(problem: _Problem) -> list[Any]:
    """Eigenvalues come in ascending order, and move no further than the matrix does (Weyl)."""
    vectors, values, _ = problem.results
    change = 2 * problem.changes[0]  # one triangle stands for both
    return [_up_to_sign(vectors, values, change), change, 0.0]


def _gesdd(problem: _Problem) -> list[Any]:
    _, values, left, right, _ = problem.results
    change, (rows, columns) = 2 * problem.changes[0], problem.operands[0].shape
    left_radii = _up_to_sign(left, values, change, rows > columns)
    right_radii = _up_to_sign(None if right is None else right.T, values, change, columns > rows)
    return [UNDETERMINED, change, left_radii, np.transpose(right_radii), 0.0]


def _in_any_order(problem: _Problem) -> list[Any]:
    """The eigenvalues of a general matrix come in no fixed order, and all else follows that order."""
    return [0.0 if isinstance(x, int) else UNDETERMINED for x in problem.results]


_RADII: dict[str, Callable[[_Problem], list[Any]]] = {
    **dict.fromkeys(("orgqr", "ormqr"), _direct),
    **dict.fromkeys(("geqrf", "gehrd"), partial(_by_reflectors, scales=1)),
    **dict.fromkeys(("geev", "gees"), _in_any_order),
    "geqp3": partial(_by_reflectors, scales=2),
    "potrf": _potrf,
    "getrf": _getrf,
    "sytrd": _sytrd,
    "gtsv": _gtsv,
    "syevd": _syevd,
    "gesdd": _gesdd,
}


def _read_part(i: Instruction, x: Array) -> Array:
    """The first operand, with zeros where the routine does not read it."""
    if routine(i) in ("orgqr", "ormqr"):
        return np.tril(x, -1)
    if routine(i) == "syevd":
        return np.tril(x) if options(i)["uplo"] == "L" else np.triu(x)
    return x


def _radii(p: Precision, i: Instruction, operands: Sequence[Array]) -> list[Any]:
    """Nothing is determined if a norm could overflow or underflow."""
    values, given = [wide(x) for x in operands], [errors(x) for x in operands]
    values[0], given[0] = _read_part(i, values[0]), _read_part(i, given[0])
    norms = list(map(_norm, values))
    is_moderate = all(norm == 0 or 1 / p.moderate < norm < p.moderate for norm in norms)
    if not is_moderate or not all(np.isfinite(radius).all() for radius in given):
        return [UNDETERMINED] * len(i.shape.leaves())
    roundoff = _ULPS_PER_ROW * max(values[0].shape) * p.ulp
    changes = [_norm(radius) + roundoff * norm + p.tiny for radius, norm in zip(given, norms, strict=True)]
    if routine(i) == "geqp3":  # its second operand holds integers
        if given[1].any():
            return [UNDETERMINED] * 3
        changes[1] = 0
    return _RADII[routine(i)](_Problem(i, values, changes, library.on_one_matrix(i, values), roundoff))


def _lapack(f: Freedoms, i: Instruction, value: Value, operands: Sequence[Array]) -> Value:
    results, p = flatten(value), precision(i.operands[0].type, f.flush)
    radii = [np.full(x.shape, UNDETERMINED) for x in results]
    for index in library.matrices(i, len(operands[0])):
        for whole, part in zip(radii, _radii(p, i, [x[index] for x in operands]), strict=True):
            whole[index] = part
    return one_or_tuple(
        [
            allowed(x, radius) if x.dtype.kind == "i" else finalize(f, x, radius + rounding(p, np.abs(x)))
            for x, radius in zip(results, radii, strict=True)
        ]
    )


def _special_function(f: Freedoms, i: Instruction, value: Array, x: Array) -> Array:
    """lgamma is convex and digamma rises between their poles, so an interval's ends bound them.

    Near their zeros, and in the reflection formula, terms cancel and the error is absolute.
    """
    p, function, centre = precision_of(value, f), library.special_function(i), wide(x)
    radius = errors(x) + rounding(p, np.abs(centre), 2)
    low, high = centre - radius, centre + radius
    spread = np.maximum(*(np.abs(function(end) - function(centre)) for end in (low, high)))
    error = spread + rounding(p, 1 + np.abs(wide(value)) + spread + np.maximum(-centre, 0), f.library_ulps)
    return finalize(f, value, np.where((low > 0) | (np.ceil(low) > high), error, UNDETERMINED))


@rule("custom-call")
def _custom_call(oracle: Oracle, i: Instruction, *operands: Array) -> Value:
    if not is_known_call(i) or definition_of(i):
        return Interpreter.evaluate(oracle, i, operands)
    value = library.call(i, *map(value_of, operands))
    if routine(i) in SPECIAL_FUNCTIONS:
        return _special_function(oracle.freedoms, i, value, *operands)
    return _lapack(oracle.freedoms, i, value, operands)
