"""Lowers public functions of JAX, for `jax_coverage.py`. Needs only jax, so that any release can run it.

    python benchmarks/jax_functions.py FOLDER [EVERY]

For every function (or every EVERY-th), FOLDER gets NAME.mlir, NAME.hlo and NAME.optimized.hlo as JAX prints
them, and NAME.npz with the inputs and with what `jax.jit` gave on them.
"""

import importlib
import json
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

_rng = np.random.default_rng(0)


def _floats(*dims: int, low: float = -2, high: float = 2) -> Any:
    return _rng.uniform(low, high, dims).astype(np.float32)


X, Y, VECTOR, OTHER = _floats(3, 4), _floats(3, 4), _floats(6), _floats(6)
UNIT, POSITIVE, LARGE = (_floats(3, 4, low=a, high=b) for a, b in ((0.1, 0.9), (0.5, 3), (1.5, 4)))
SQUARE = _floats(4, 4) + np.diag(np.float32([5, -7, 9, 12]))
DEFINITE, TALL, COLUMNS = SQUARE @ SQUARE.T / 16, _floats(5, 3), _floats(4, 2)
COMPLEX = (X + 1j * Y).astype(np.complex64)
INTS, SMALL = _rng.integers(-20, 20, (3, 4), np.int32), _rng.integers(1, 4, (3, 4), np.int32)
INDICES, MASK, KEY = np.int32([2, 0, 1, 2]), X > 0, np.uint32([7, 42])
IMAGE, KERNEL, HEADS = _floats(1, 2, 5, 5), _floats(3, 2, 2, 2), _floats(1, 4, 2, 4)


class Group(NamedTuple):
    """Functions of one module that are called alike. `call` takes the function, then the arrays."""

    module: str
    names: str
    arrays: tuple[Any, ...]
    call: Callable[..., Any] = lambda f, *arrays: f(*arrays)


def _with(*static: Any, **named: Any) -> Callable[..., Any]:
    return lambda f, *arrays: f(*arrays, *static, **named)


def _keyed(*static: Any, impl: str = "threefry2x32", **named: Any) -> Callable[..., Any]:
    return lambda f, key, *arrays: f(jax.random.wrap_key_data(key, impl=impl), *arrays, *static, **named)


_NUMPY = [
    ("abs angle around cbrt ceil cos cosh deg2rad exp exp2 expm1 floor frexp i0 isfinite isinf isnan "
     "modf nan_to_num negative reciprocal rint sign signbit sin sinc sinh spacing square tan tanh trunc "
     "arcsinh arctan sum prod mean std var max min ptp argmax argmin cumsum cumprod median nansum nanmax "
     "nanmean nanmedian nancumsum nanargmax count_nonzero average sort argsort flip rot90 tril triu trace "
     "diag diagonal ravel transpose diff gradient unwrap cov corrcoef trapezoid", (X,)),
    ("arccos arcsin arctanh", (UNIT,)),
    ("log log2 log10 log1p sqrt arccosh", (LARGE,)),
    ("add subtract multiply divide arctan2 copysign floor_divide fmax fmod heaviside hypot logaddexp "
     "logaddexp2 maximum minimum nextafter remainder isclose allclose greater equal kron inner vdot "
     "vecdot append", (X, Y)),
    ("power float_power", (POSITIVE, Y)),
    ("bitwise_and bitwise_xor left_shift right_shift gcd lcm divmod isin", (INTS, SMALL)),
    ("bitwise_count invert", (INTS,)),
    ("all any logical_not packbits", (MASK,)),
    ("conj real imag sort_complex", (COMPLEX,)),
    ("convolve correlate outer polyval polymul polyadd", (VECTOR, OTHER)),
    ("vander poly polyder ediff1d histogram diagflat", (VECTOR,)),
    ("dot matmul", (X, COLUMNS)),
    ("ldexp take_along_axis", (X, SMALL), lambda f, x, k: f(x, k, axis=1) if f is not jnp.ldexp else f(x, k)),
    ("take", (VECTOR, INDICES)),
    ("where", (MASK, X, Y)),
    ("clip", (X,), _with(-1, 1)),
    ("roll repeat tile pad partition argpartition", (X,), _with(2)),
    ("quantile percentile nanquantile", (X,), _with(0.3)),
    ("searchsorted", (np.sort(VECTOR), X)),
    ("digitize", (X, np.sort(VECTOR))),
    ("interp", (X, np.sort(VECTOR), OTHER)),
    ("unique nonzero argwhere", (SMALL,), _with(size=5)),
    ("union1d intersect1d setdiff1d", (INTS, SMALL), _with(size=5)),
    ("bincount", (INDICES,), _with(length=4)),
    ("concatenate stack hstack lexsort", (X, Y), lambda f, *arrays: f(arrays)),
    ("einsum", (X, Y), lambda f, x, y: f("ij,kj->ik", x, y)),
    ("cross", (TALL, TALL[::-1])),
    ("linspace geomspace", (POSITIVE[0], LARGE[0]), _with(5)),
    ("polyfit", (VECTOR, OTHER), _with(2)),
    ("roots", (VECTOR[:4],), _with(strip_zeros=False)),
]  # fmt: skip
_LAX = [
    ("erf erfc bessel_i0e bessel_i1e logistic round cumsum cummax cumprod cumlogsumexp sort exp2 "
     "optimization_barrier", (X,)),
    ("erf_inv", (UNIT,)),
    ("lgamma digamma rsqrt log2", (POSITIVE,)),
    ("igamma igammac zeta pow", (LARGE, POSITIVE)),
    ("betainc", (POSITIVE, LARGE, UNIT)),
    ("fma clamp", (X, Y, POSITIVE)),
    ("mulhi rem div shift_right_logical", (INTS * 99991, SMALL * 77777)),
    ("clz population_count", (INTS,)),
    ("complex sort_key_val", (X, Y)),
    ("top_k approx_max_k approx_min_k integer_pow", (X,), _with(3)),
    ("reduce_precision", (X,), _with(5, 7)),
    ("bitcast_convert_type", (X,), _with(np.uint8)),
    ("convert_element_type", (X,), lambda f, x: f(f(x, jnp.bfloat16), np.float32)),
    ("conv", (IMAGE, KERNEL), _with((1, 2), "SAME")),
    ("conv_transpose", (IMAGE.transpose(0, 2, 3, 1), KERNEL.transpose(2, 3, 1, 0)), _with((2, 2), "SAME")),
    ("conv_general_dilated_patches", (IMAGE,), _with((2, 2), (1, 1), "VALID")),
    ("reduce_window", (X,), _with(-np.inf, lax.max, (2, 2), (1, 2), "VALID")),
    ("pad", (X,), _with(np.float32(1), ((1, -1, 1), (0, 2, 0)))),
    ("dynamic_slice", (X, INDICES[:2]), _with((2, 2))),
    ("dynamic_update_slice", (SQUARE, COLUMNS, INDICES[1:3])),
    ("scatter_add scatter_max scatter_min", (VECTOR, INDICES[:, None], X[0]),
     _with(lax.ScatterDimensionNumbers((), (0,), (0,)))),
    ("ragged_dot", (TALL, _floats(2, 3, 4), np.int32([2, 3]))),
    ("rng_bit_generator", (np.uint32([1, 2, 3, 4]),), _with((3, 5))),
    ("associative_scan", (X,), lambda f, x: f(jnp.add, x)),
    ("scan", (X,), lambda f, x: f(lambda carry, row: (carry * 0.5 + row, carry), x[0], x)),
    ("map", (X,), lambda f, x: f(jnp.sin, x)),
    ("fori_loop", (X,), lambda f, x: f(0, 3, lambda k, y: y * 0.5 + k, x)),
    ("while_loop", (INTS,), lambda f, x: f(lambda y: y.sum() < 99, lambda y: y + 3, x)),
    ("cond", (X,), lambda f, x: f(x[0, 0] > 0, jnp.sin, jnp.cos, x)),
    ("switch", (X, INDICES), lambda f, x, k: f(k[0], (jnp.sin, jnp.cos, jnp.tanh), x)),
    ("composite", (X,), lambda f, x: f(jnp.tanh, "my.tanh")(x)),
    ("after_all", (X,), lambda f, x: lax.optimization_barrier((x, f(lax.create_token())))[0]),
    ("with_sharding_constraint", (X,),
     lambda f, x: f(x * 2, jax.NamedSharding(jax.sharding.Mesh(jax.devices()[:1], "d"), jax.P("d")))),
]  # fmt: skip
_RANDOM = [
    ("bits uniform normal exponential gumbel laplace logistic cauchy maxwell lognormal rademacher",
     (KEY,), _keyed(shape=(3, 4))),
    ("bernoulli geometric", (KEY, UNIT), _keyed()),
    ("gamma loggamma poisson chisquare pareto rayleigh wald dirichlet categorical", (KEY, LARGE), _keyed()),
    ("beta f", (KEY, LARGE, POSITIVE), _keyed()),
    ("t", (KEY, LARGE), _keyed((3, 4))),
    ("binomial", (KEY, SMALL * np.float32(9), UNIT), _keyed()),
    ("permutation choice", (KEY, VECTOR), _keyed()),
    ("randint", (KEY,), _keyed((3, 4), 0, 10)),
    ("truncated_normal", (KEY,), _keyed(-1, 2, (3, 4))),
    ("orthogonal ball", (KEY,), _keyed(3)),
    ("multivariate_normal", (KEY, X[0], DEFINITE), _keyed()),
    ("split fold_in", (KEY,), lambda f, key: jax.random.key_data(_keyed(3)(f, key))),
    ("triangular", (np.uint32([1, 2, 3, 4]),), _keyed(0.0, 1.0, 3.0, (3, 4), impl="rbg")),
]  # fmt: skip
_TABLES: dict[str, list[Any]] = {
    "jax.numpy": _NUMPY,
    "jax.numpy.fft": [("fft ifft fft2 irfft hfft", (COMPLEX,)), ("rfft rfftn fftshift", (X,))],
    "jax.numpy.linalg": [
        ("inv det slogdet cond eig eigvals matrix_rank", (SQUARE,)),
        ("cholesky eigh eigvalsh", (DEFINITE,)),
        ("qr svdvals pinv norm", (TALL,)),
        ("svd", (TALL,), _with(full_matrices=False)),
        ("solve", (SQUARE, COLUMNS)),
        ("lstsq", (TALL, VECTOR[:5])),
        ("matrix_power", (SQUARE,), _with(-2)),
    ],
    "jax.lax": _LAX,
    "jax.lax.linalg": [
        ("lu hessenberg", (SQUARE,)),
        ("tridiagonal qdwh", (DEFINITE,)),
        ("householder_product", (TALL, UNIT[0, :3])),
        ("cholesky_update", (np.triu(DEFINITE), X[0])),
        ("tridiagonal_solve", (UNIT[0] * np.float32([0, 1, 1, 1]), LARGE[0] + 2, UNIT[1], COLUMNS)),
        ("lu_pivots_to_permutation", (INDICES,), _with(4)),
    ],
    "jax.nn": [
        ("celu elu gelu glu hard_sigmoid hard_silu hard_tanh leaky_relu log_sigmoid log_softmax logsumexp "
         "mish relu relu6 selu sigmoid silu soft_sign softmax softplus sparse_plus squareplus standardize",
         (X,)),
        ("log1mexp", (POSITIVE,)),
        ("one_hot", (INDICES,), _with(3)),
        ("dot_product_attention", (HEADS, HEADS * 0.5, HEADS[:, ::-1]), _with(is_causal=True)),
    ],
    "jax.random": _RANDOM,
    "jax.scipy.special": [
        ("entr exp1 expi factorial gamma gammaln i0 i1 spence sici fresnel", (POSITIVE,)),
        ("erfcx expit log_ndtr ndtr", (X,)),
        ("logit ndtri", (UNIT,)),
        ("beta betaln kl_div poch rel_entr xlog1py xlogy", (LARGE, POSITIVE)),
        ("polygamma", (SMALL, POSITIVE)),
        ("hyp1f1", (POSITIVE, LARGE, UNIT)),
    ],
    "jax.scipy.linalg": [
        ("lu lu_factor expm polar schur sqrtm det", (SQUARE / 4,)),
        ("hessenberg", (SQUARE,), _with(calc_q=True)),
        ("qr", (TALL,), _with(pivoting=True)),
        ("svd", (COMPLEX,)),
        ("eigh", (COMPLEX @ COMPLEX.conj().T,)),
        ("solve_triangular block_diag", (SQUARE, COLUMNS)),
        ("solve", (DEFINITE, COLUMNS), _with(assume_a="pos")),
        ("cho_solve", (SQUARE, COLUMNS), lambda f, a, b: f((a, True), b)),
        ("qr_multiply", (TALL, COLUMNS[:3]), _with(mode="left")),
        ("eigh_tridiagonal", (VECTOR, OTHER[:5]), _with(eigvals_only=True)),
        ("toeplitz", (VECTOR,)),
    ],
    "jax.scipy.fft": [("dct idct", (X,))],
    "jax.scipy.signal": [("convolve2d fftconvolve", (X, COLUMNS[:2])), ("detrend", (X,))],
    "jax.scipy.ndimage": [("map_coordinates", (SQUARE, POSITIVE[:2]), _with(1))],
    "jax.scipy.stats": [("rankdata sem mode", (X,))],
    "jax.scipy.stats.norm": [("cdf logpdf ppf", (UNIT,))],
    "jax.scipy.stats.gamma": [("cdf logpdf", (POSITIVE, LARGE))],
    "jax.scipy.stats.multivariate_normal": [("logpdf", (X, Y[0], DEFINITE))],
    "jax.scipy.sparse.linalg": [("cg", (DEFINITE, X[0]), lambda f, a, b: f(a, b, maxiter=3)[0])],
}  # fmt: skip


def _gradient(function: Callable[..., Any], arrays: tuple[Any, ...]) -> Callable[..., Any] | None:
    """Of a weighted sum of the first float result, by every float argument."""
    floats = tuple(k for k, x in enumerate(arrays) if x.dtype.kind == "f")

    def loss(*arguments: Any) -> Any:
        first = next(y for y in jax.tree.leaves(function(*arguments)) if y.dtype.kind == "f")
        return (first.ravel() * jnp.arange(1, first.size + 1, dtype=first.dtype)).sum()

    try:
        jax.eval_shape(gradient := jax.grad(loss, floats), *arrays)
    except (StopIteration, NotImplementedError, KeyError, TypeError, ValueError):  # JAX defines none
        return None
    return gradient if floats else None


def programs(every: int) -> Iterator[tuple[str, Callable[..., Any], tuple[Any, ...]]]:
    groups = [Group(module, *row) for module, rows in _TABLES.items() for row in rows]
    functions = [(group, name) for group in groups for name in group.names.split()]
    for group, name in functions[::every]:
        if function := getattr(importlib.import_module(group.module), name, None):

            def called(*arrays: Any, call: Any = group.call, function: Any = function) -> Any:
                return call(function, *arrays)

            yield f"{group.module}.{name}", called, group.arrays
            if gradient := _gradient(called, group.arrays):
                yield f"{group.module}.{name}.grad", gradient, group.arrays


def write(folder: Path, name: str, function: Callable[..., Any], arrays: tuple[Any, ...]) -> None:
    lowered = jax.jit(function, keep_unused=True).lower(*arrays)
    compiled = lowered.compile()
    results = {f"out{k}": np.asarray(x) for k, x in enumerate(jax.tree.leaves(compiled(*arrays)))}
    np.savez(folder / f"{name}.npz", **{f"arg{k}": x for k, x in enumerate(arrays)}, **results)
    (folder / f"{name}.mlir").write_text(lowered.as_text())
    (folder / f"{name}.hlo").write_text(lowered.as_text(dialect="hlo"))
    (folder / f"{name}.optimized.hlo").write_text(compiled.as_text())


def main(folder: Path, every: int) -> None:
    warnings.simplefilter("ignore")
    folder.mkdir(parents=True, exist_ok=True)
    lowered, refused = [], {}
    for name, function, arrays in programs(every):
        try:
            if not (folder / f"{name}.optimized.hlo").exists():  # an interrupted run may have written it
                write(folder, name, function, arrays)
            lowered.append(name)
        except Exception as error:  # JAX itself cannot run it, so there is nothing to compare with
            refused[name] = str(error).partition("\n")[0]
    (folder / "index.json").write_text(json.dumps({"lowered": lowered, "refused": refused}, indent=1))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 1)
