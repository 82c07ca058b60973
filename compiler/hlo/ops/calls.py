"""The custom calls that have a meaning here: markers, and the library routines that JAX calls on a CPU."""

import re
from collections.abc import Callable, Sequence

from compiler.hlo.ir import Instruction
from compiler.hlo.ops.gpu_calls import GPU_CALLS, gpu_call
from compiler.hlo.shape import Dims, Shape, one_or_tuple, tuple_shape
from compiler.hlo.types import C64, C128, F32, F64, S32, ElementType, complex_type

# These tell a partitioner or a memory planner about their operands, and give them back. Those around
# a manual region do so only where each device has the whole array.
MARKERS = frozenset(
    """Sharding SPMDFullToShardShape SPMDShardToFullShape xla.sdy.FuncResultSharding
    xla.sdy.PropagationBarrier xla.sdy.GlobalToLocalShape xla.sdy.LocalToGlobalShape
    LayoutConstraint annotate_device_placement MoveToHost MoveToDevice""".split()
)
# By their names in scipy.special.
SPECIAL_FUNCTIONS = {"cpu_lgamma_ffi": "gammaln", "cpu_digamma_ffi": "digamma"}
_LAPACK = re.compile(r"lapack_([sdcz])(\w+)_ffi")
_LAPACK_TYPES = {"s": F32, "d": F64, "c": C64, "z": C128}
_REAL_NAMES = {"ungqr": "orgqr", "unmqr": "ormqr", "heevd": "syevd", "hetrd": "sytrd", "gesvd": "gesdd"}
_LAYOUT = re.compile(r"\](?:\{([\d,]*))?")
_OPTION = re.compile(r"(\w+) = (\w+)(?: : (\w+))?")


def call_target(i: Instruction) -> str:
    return dict(i.annotations).get("custom_call_target", "").strip('"')


def routine(i: Instruction) -> str:
    """The target, or for LAPACK the routine's name without its type: `getrf` for `lapack_sgetrf_ffi`."""
    target = call_target(i)
    lapack = _LAPACK.fullmatch(target)
    return _REAL_NAMES.get(lapack[2], lapack[2]) if lapack else target


def options(i: Instruction) -> dict[str, str]:
    """A call's configuration. `{uplo = 76 : ui8}` holds a character, and gives `{"uplo": "L"}`."""
    found = _OPTION.findall(dict(i.annotations).get("backend_config", ""))
    return {
        key: chr(int(text) % 256) if type_ == "ui8" and text.isdigit() else text for key, text, type_ in found
    }


class _Matrices:
    """The shapes that go with a batch of m-by-n matrices."""

    def __init__(self, matrices: Shape, given: dict[str, str], results: Sequence[Shape]) -> None:
        self.results = results  # as they are written
        self.whole, self.type, self.batch, self.options = matrices, matrices.type, matrices.dims[:-2], given
        self.m, self.n = matrices.dims[-2:]
        self.k = min(self.m, self.n)
        self.info = self.of(S32)
        self.square = self.of(self.type, self.n, self.n)

    def of(self, type_: ElementType, *dims: int) -> Shape:
        return Shape(type_, (*self.batch, *dims))

    def reflectors(self, count: int) -> Shape:
        return self.of(self.type, max(count, 0))

    def reals(self, count: int) -> Shape:
        return self.of(self.type.component, max(count, 0))

    def eigenvalues(self) -> list[Shape]:
        """Those of a real matrix come as real parts and imaginary parts."""
        return [self.of(self.type, self.n)] * (1 if self.type.is_complex else 2)


Signature = tuple[Sequence[Shape], Sequence[Shape]]  # operands, results


def _last(shape: Shape) -> int:
    return shape.dims[-1] if shape.dims else 0


def _gesdd(a: _Matrices, _: Sequence[Shape]) -> Signature:
    """Where no vectors are computed, their buffers may have either size."""
    are_square = a.results[2:4] == [a.of(a.type, a.m, a.m), a.square]
    is_full = are_square if a.options["mode"] == "N" else a.options["mode"] == "A"
    left, right = (a.m, a.n) if is_full else (a.k, a.k)
    return [a.whole], [a.whole, a.reals(a.k), a.of(a.type, a.m, left), a.of(a.type, right, a.n), a.info]


def _geev(a: _Matrices, _: Sequence[Shape]) -> Signature:
    vectors = a.square.with_type(complex_type(a.type.component))
    return [a.square], [*a.eigenvalues(), vectors, vectors, a.info]


def _orgqr(a: _Matrices, given: Sequence[Shape]) -> Signature:
    return [a.of(a.type, max(a.m, a.n), a.n), a.reflectors(min(_last(given[-1]), a.n))], [a.whole]


def _other_side(a: _Matrices, other: Shape, left: bool) -> Shape:
    """A matrix that one of order m can multiply from the left, or from the right."""
    dims: Dims = (0, 0, *other.dims)[-2:]
    return a.of(a.type, a.m, dims[1]) if left else a.of(a.type, dims[0], a.m)


def _ormqr(a: _Matrices, given: Sequence[Shape]) -> Signature:
    other = _other_side(a, given[-1], a.options["left"] == "true")
    return [a.whole, a.reflectors(min(_last(given[len(given) // 2]), a.k)), other], [other]


def _trsm(a: _Matrices, given: Sequence[Shape]) -> Signature:
    other = _other_side(a, given[len(given) // 2], a.options["side"] == "L")
    scale = [Shape(a.type)] if len(given) == 3 else []  # older releases pass one
    return [a.square, other, *scale], [other]


def _gtsv(b: _Matrices, _: Sequence[Shape]) -> Signature:
    operands = [b.of(b.type, b.m)] * 3 + [b.whole]
    return operands, [*operands, b.info]


def _sytrd(a: _Matrices, _: Sequence[Shape]) -> Signature:
    return [a.square], [a.square, a.reals(a.n), a.reals(a.n - 1), a.reflectors(a.n - 1), a.info]


_SIDES, _YES_NO, _VECTORS = ("L", "U"), ("true", "false"), ("N", "V")
# Each routine's signature, and the values that its options may have.
LAPACK: dict[str, tuple[Callable[[_Matrices, Sequence[Shape]], Signature], dict[str, Sequence[str]]]] = {
    "potrf": (lambda a, _: ([a.square], [a.square, a.info]), {"uplo": _SIDES}),
    "getrf": (lambda a, _: ([a.whole], [a.whole, a.of(S32, a.k), a.info]), {}),
    "geqrf": (lambda a, _: ([a.whole], [a.whole, a.reflectors(a.k)]), {}),
    "geqp3": (lambda a, _: ([a.whole, a.of(S32, a.n)], [a.whole, a.of(S32, a.n), a.reflectors(a.k)]), {}),
    "orgqr": (_orgqr, {}),
    "ormqr": (_ormqr, {"left": _YES_NO, "transpose": _YES_NO}),
    "trsm": (_trsm, {"side": "LR", "uplo": _SIDES, "trans_x": "NTC", "diag": "NU"}),
    "gtsv": (_gtsv, {}),
    "gehrd": (lambda a, _: ([a.square], [a.square, a.reflectors(a.n - 1), a.info]), {"low": ["1"]}),
    "sytrd": (_sytrd, {"uplo": _SIDES}),
    "syevd": (
        lambda a, _: ([a.square], [a.square, a.reals(a.n), a.info]),
        {"mode": _VECTORS, "uplo": _SIDES},
    ),
    "gesdd": (_gesdd, {"mode": "ASN"}),
    "geev": (_geev, {"compute_left": _VECTORS, "compute_right": _VECTORS}),
    "gees": (
        lambda a, _: ([a.square], [a.square, a.square, *a.eigenvalues(), a.info, a.info]),
        {"mode": _VECTORS, "sort": "N"},
    ),
}


def _is_in_fortran_order(dims: Dims, major_to_minor: Dims, matrix_rank: int) -> bool:
    """LAPACK sees only memory: one matrix or vector after another, and each matrix column by column."""
    wanted = list(range(len(dims)))
    if len(dims) == matrix_rank:
        wanted[-2:] = reversed(wanted[-2:])
    return [k for k in major_to_minor if k >= len(dims) or dims[k] > 1] == [k for k in wanted if dims[k] > 1]


def _has_lapack_layouts(i: Instruction, matrix_rank: int) -> bool:
    """XLA lays out the operands as the call's constraints say, and without any, row by row."""
    constraints = _LAYOUT.findall(dict(i.annotations).get("operand_layout_constraints", ""))
    orders = [tuple(map(int, re.findall(r"\d{1,2}", text)))[::-1] for text in constraints]
    orders = orders or [tuple(range(x.shape.rank)) for x in i.operands]
    if len(orders) != len(i.operands):
        return False
    arrays = [(x.dims, order) for x, order in zip(i.operands, orders, strict=True)]
    arrays += [(leaf.dims, leaf.major_to_minor) for leaf in i.shape.leaves()]
    return all(_is_in_fortran_order(dims, order, matrix_rank) for dims, order in arrays)


def _fits_lapack(i: Instruction, type_: ElementType, operands: list[Shape]) -> bool:
    name, given = routine(i), options(i)
    signature, choices = LAPACK[name]
    matrices = operands[-1 if name == "gtsv" else 0]
    if matrices.rank < 2 or matrices.type is not type_:
        return False
    if any(given.get(key) not in tuple(values) for key, values in choices.items()):
        return False
    if name == "gehrd" and given.get("high") != str(matrices.dims[-1]):
        return False
    wanted, results = signature(_Matrices(matrices, given, i.shape.leaves()), operands)
    return operands == wanted and i.shape == one_or_tuple(results) and _has_lapack_layouts(i, matrices.rank)


def is_known_call(i: Instruction) -> bool:
    """Whether this custom call has a meaning here, with these shapes, layouts and options."""
    target, operands = call_target(i), [operand.shape for operand in i.operands]
    if not operands:
        return False
    if target in MARKERS:
        return i.shape in (one_or_tuple(operands), tuple_shape(operands))
    if target == "xla.sdy.ShardingGroup":
        return not i.shape.leaves()
    if target in GPU_CALLS:
        return gpu_call(i, target) is not None
    if target in SPECIAL_FUNCTIONS:
        return operands == [i.shape] and i.type in (F32, F64)
    if target == "TopK":
        (source, *others), k = operands, _last((*i.shape.elements, i.shape)[0])
        best = source.with_dims((*source.dims[:-1], k))
        fits = source.type.is_float and source.rank > 0 and k <= _last(source) and not others
        return fits and i.shape == tuple_shape([best, best.with_type(S32)])
    lapack = _LAPACK.fullmatch(target)
    return bool(lapack and routine(i) in LAPACK and _fits_lapack(i, _LAPACK_TYPES[lapack[1]], operands))
