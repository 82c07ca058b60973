"""Single-precision LAPACK stands in for the target. The reference works in double precision."""

import numpy as np
import pytest
from scipy import linalg, special

from compiler.errors import UnsupportedError
from compiler.hlo.ops.calls import is_known_call
from compiler.hlo.verifier import require_runnable
from fuzzer.case.inputs import Inputs
from fuzzer.oracle.allowed import errors
from fuzzer.oracle.freedoms import STRICT
from fuzzer.oracle.judge import expect, outside
from tests.support import hlo

lapack = linalg.lapack
M, V = "f32[4,4]{0,1}", "f32[4]"


def call(target, result, config="", operands=(M,)):
    parameters = "".join(f"p{k} = {shape} parameter({k});" for k, shape in enumerate(operands))
    names = ", ".join(f"p{k}" for k in range(len(operands)))
    layouts = f"operand_layout_constraints={{{', '.join(operands)}}}"
    return hlo(
        f'{parameters} y = {result} custom-call({names}), custom_call_target="{target}", {layouts}, backend_config={{{config}}}'
    )


def allowed(module, *arrays):
    require_runnable(module)
    return expect(module, Inputs([np.float32(x) for x in arrays], len(arrays[0])), STRICT).results


def matrices():
    """Ordinary ones, and then those with ties, low rank, or rows of very different sizes."""
    rng = np.random.default_rng(0)
    plain = rng.normal(size=(8, 4, 4))
    awkward = (
        rng.integers(-2, 3, (8, 4, 4)),
        plain[:, :, :2] @ plain[:, :2],
        plain * 10 ** rng.uniform(-3, 3, (8, 4, 1)),
    )
    return np.concatenate([plain, *awkward]).astype(np.float32)


def getrf(a):
    factors, pivots, info = lapack.sgetrf(a)
    return factors, pivots + 1, info


LOWER = "uplo = 76 : ui8"
ROUTINES = {
    "sgetrf": (f"({M}, s32[4], s32[])", "", getrf),
    "spotrf": (f"({M}, s32[])", LOWER, lambda a: lapack.spotrf(a, lower=True, clean=False)),
    "sgeqrf": (f"({M}, {V})", "", lambda a: lapack.sgeqrf(a)[:2]),
    "sgehrd": (f"({M}, f32[3], s32[])", "high = 4 : i32, low = 1 : i32", lapack.sgehrd),
    "ssytrd": (f"({M}, {V}, f32[3], f32[3], s32[])", LOWER, lambda a: lapack.ssytrd(a, lower=True)),
    "ssyevd": (f"({M}, {V}, s32[])", f"mode = 86 : ui8, {LOWER}", lambda a: (*lapack.ssyevd(a, lower=True)[1::-1], 0)),
    "sgesdd": (f"({M}, {V}, {M}, {M}, s32[])", "mode = 65 : ui8", lambda a: (a, *(lapack.sgesdd(a)[k] for k in (1, 0, 2, 3)))),
}  # fmt: skip


@pytest.mark.parametrize("name", ROUTINES)
def test_lapack_is_within_the_bounds_and_an_error_of_a_percent_is_not(name):
    result, config, routine = ROUTINES[name]
    inputs = matrices()
    if name == "spotrf":
        inputs[:24] = inputs[:24] @ inputs[:24].swapaxes(1, 2)
    wanted = allowed(call(f"lapack_{name}_ffi", result, config), inputs)
    actual = [np.array(parts) for parts in zip(*map(routine, inputs), strict=True)]
    assert not any(outside(w, x, STRICT).any() for w, x in zip(wanted, actual, strict=True))
    main = 1 if name in ("ssyevd", "sgesdd") else 0
    caught = outside(wanted[main], actual[main] * np.float32(1.01), STRICT)[:8]
    assert caught.reshape(8, -1).any(axis=1).sum() >= 7


def test_a_column_that_may_round_to_being_reduced_is_left_open():
    nearly, clearly = (np.eye(4) + size * np.eye(4, k=-1) for size in (1e-9, 0.5))
    _, scales = allowed(call("lapack_sgeqrf_ffi", *ROUTINES["sgeqrf"][:2]), [nearly, clearly])
    assert np.isinf(errors(scales)).all(axis=1).tolist() == [True, False]


@pytest.mark.parametrize(
    ("operand", "result", "is_known"),
    [
        ("f32[2,4,3]{1,2,0}", "(f32[2,4,3]{1,2,0}, f32[2,3])", True),
        ("f32[2,4,3]{2,1,0}", "(f32[2,4,3]{1,2,0}, f32[2,3])", False),
        ("f32[2,4,3]{1,2,0}", "(f32[2,4,3], f32[2,3])", False),
        ("f32[2,4,3]{1,2,0}", "(f32[2,4,3]{1,2,0}, f32[2,3]{0,1})", False),
        ("f32[4,1]{1,0}", "(f32[4,1], f32[1])", True),
    ],
)
def test_a_call_has_its_meaning_only_in_the_layout_that_lapack_reads(operand, result, is_known):
    assert is_known_call(call("lapack_sgeqrf_ffi", result, operands=[operand]).entry.root) is is_known


def test_a_tie_for_the_pivot_is_left_open():
    tied, clear = np.eye(4) + np.eye(4, k=-1), np.eye(4) + 0.5 * np.eye(4, k=-1)
    _, pivots, _ = allowed(call("lapack_sgetrf_ffi", *ROUTINES["sgetrf"][:2]), [tied, clear])
    assert np.isinf(errors(pivots)).all(axis=1).tolist() == [True, False]


def test_an_eigenvector_may_have_either_sign_and_a_repeated_values_may_be_anything():
    vectors, values, _ = allowed(call("lapack_ssyevd_ffi", *ROUTINES["ssyevd"][:2]), [np.diag([1, 2, 3, 3])])
    assert not outside(vectors, -np.eye(4, dtype=np.float32)[None], STRICT).any()
    assert outside(vectors, np.eye(4, dtype=np.float32)[None, ::-1], STRICT).any()
    assert np.isinf(errors(vectors)).all(axis=1).tolist() == [[False, False, True, True]]
    assert errors(values).max() < 1e-4


def test_nothing_is_claimed_of_a_matrix_with_a_nan():
    results = allowed(call("lapack_sgesdd_ffi", *ROUTINES["sgesdd"][:2]), [np.full((4, 4), np.nan)])
    assert all(np.isinf(errors(x)).all() for x in results)


def test_lgamma_is_bounded_except_at_its_poles():
    x = np.float32([[0.5, 2, -2.5, -3]])
    (wanted,) = allowed(call("cpu_lgamma_ffi", V, operands=[V]), x)
    assert not outside(wanted, special.gammaln(x), STRICT).any()
    assert outside(wanted, special.gammaln(x) + np.float32(1e-4), STRICT).tolist() == [
        [True, True, True, False]
    ]


@pytest.mark.parametrize(
    ("target", "result", "config"),
    [("spotrf", f"({M}, s32[])", ""), ("dpotrf", f"({M}, s32[])", LOWER), ("sgetrf", M, ""), ("sorgqr", M, ""), ("sxyz", M, "")],
)  # fmt: skip
def test_a_call_with_other_shapes_or_options_is_unsupported(target, result, config):
    with pytest.raises(UnsupportedError, match=f"lapack_{target}_ffi"):
        require_runnable(call(f"lapack_{target}_ffi", result, config))
