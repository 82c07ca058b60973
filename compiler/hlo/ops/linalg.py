"""Products, transforms, solvers and batch normalization."""

from compiler.hlo.attributes import BOOL, DIM_LABELS, FLOAT, INT, INTS, WINDOW, choice
from compiler.hlo.ir import Instruction
from compiler.hlo.ops.reductions import window_positions
from compiler.hlo.ops.table import Attr, Family, declare, require, require_axes, require_rank
from compiler.hlo.shape import Dims, Shape, inverse, other_axes, pick, tuple_shape
from compiler.hlo.types import C64, C128, F32, F64, ElementType, Kind, complex_type

LINALG = Family.LINALG
SIDES = ("lhs", "rhs")
LOWER = Attr("lower", BOOL, False)
DOT_DIMENSIONS = tuple(
    Attr(f"{side}_{role}_dims", INTS, (), axes_of=k)
    for k, side in enumerate(SIDES)
    for role in ("batch", "contracting")
)
NORMALIZING = Attr("epsilon", FLOAT), Attr("feature_index", INT, axes_of=0)


def dot_axes(i: Instruction, side: int) -> tuple[Dims, Dims, Dims]:
    """The batch, free and contracting axes of one operand."""
    batch = i.attrs[f"{SIDES[side]}_batch_dims"]
    contracting = i.attrs[f"{SIDES[side]}_contracting_dims"]
    return batch, other_axes(i.operands[side].shape.rank, batch, contracting), contracting


def accumulator_type(i: Instruction) -> ElementType:
    """The type in which a dot or a convolution multiplies and adds."""
    types = [i.type, *(operand.type for operand in i.operands)]
    if not any(type_.is_inexact for type_ in types):
        return i.type
    wide = any(type_.component is F64 for type_ in types)
    if any(type_.is_complex for type_ in types):
        return C128 if wide else C64
    return F64 if wide else F32


def _product_type(i: Instruction) -> ElementType:
    """A product may name its own result type, such as s32 for s8 operands."""
    return i.type if i.shape.is_array else i.operands[0].type


@declare("dot", LINALG, 2, *DOT_DIMENSIONS)
def _dot(i: Instruction) -> Shape:
    sizes = []
    for side, operand in enumerate(i.operands):
        batch, free, contracting = dot_axes(i, side)
        what = f"{SIDES[side]} batch and contracting dimensions"
        require_axes(batch + contracting, operand.shape.rank, what)
        sizes.append([pick(operand.dims, axes) for axes in (batch, free, contracting)])
    lhs, rhs = sizes
    require(lhs[0] == rhs[0], "batch sizes differ: {} and {}", lhs[0], rhs[0])
    require(lhs[2] == rhs[2], "contracting sizes differ: {} and {}", lhs[2], rhs[2])
    return Shape(_product_type(i), lhs[0] + lhs[1] + rhs[1])


@declare(
    "convolution",
    LINALG,
    2,
    Attr("window", WINDOW, ()),
    Attr("dim_labels", DIM_LABELS),
    Attr("feature_group_count", INT, 1),
    Attr("batch_group_count", INT, 1),
)
def _convolution(i: Instruction) -> Shape:
    (lhs, rhs), labels, window = i.operands, i.attrs["dim_labels"], i.attrs["window"]
    for axes in (*labels, lhs.dims, rhs.dims):
        require_rank(axes, len(window) + 2, "dim_labels and each operand's shape")
    batch, features, *space = pick(lhs.dims, labels.input)
    outputs, inputs, *taps = pick(rhs.dims, labels.kernel)
    groups, batch_groups = i.attrs["feature_group_count"], i.attrs["batch_group_count"]
    require(min(groups, batch_groups) == 1, "one group count must be 1, and the other positive")
    require(features == inputs * groups, "{} features are not {} x {}", features, groups, inputs)
    divisible = batch % batch_groups == 0 and outputs % (groups * batch_groups) == 0
    require(divisible, "the group count must divide batch {} and outputs {}", batch, outputs)
    require(taps == [w.size for w in window], "the window's size must be the kernel's, {}", taps)
    dims = (batch // batch_groups, outputs, *window_positions(window, tuple(space)))
    return Shape(_product_type(i), pick(dims, inverse(labels.output)))


@declare(
    "fft",
    LINALG,
    1,
    Attr("fft_type", choice("FFT", "IFFT", "RFFT", "IRFFT")),
    Attr("fft_length", INTS),
    kinds=Kind.INEXACT,
)
def _fft(i: Instruction) -> Shape:
    source, kind, lengths = i.operands[0].shape, i.attrs["fft_type"], i.attrs["fft_length"]
    count = len(lengths)
    require(1 <= count <= min(3, source.rank), "cannot transform {} axes of {}", count, source)
    allowed = (F32, F64) if kind == "RFFT" else (C64, C128)
    require(source.type in allowed, "{} takes one of {}, got {}", kind, allowed, source.type)
    require(min(lengths) >= 0, "fft_length must not be negative")
    halved = (*lengths[:-1], lengths[-1] // 2 + 1 if lengths[-1] else 0)
    taken = halved if kind == "IRFFT" else lengths
    require(source.dims[-count:] == taken, "{} must end in dimensions {}", source, taken)
    if kind == "RFFT":
        return Shape(complex_type(source.type), source.dims[:-count] + halved)
    type_ = source.type.component if kind == "IRFFT" else source.type
    return Shape(type_, source.dims[:-count] + lengths)


@declare("cholesky", LINALG, 1, LOWER, kinds=Kind.INEXACT)
def _square(i: Instruction) -> Shape:
    a = i.operands[0].shape
    require(a.rank >= 2 and a.dims[-1] == a.dims[-2], "needs square matrices, got {}", a)
    return a


@declare(
    "triangular-solve",
    LINALG,
    2,
    Attr("left_side", BOOL, False),
    LOWER,
    Attr("unit_diagonal", BOOL, False),
    Attr("transpose_a", choice("NO_TRANSPOSE", "TRANSPOSE", "ADJOINT")),
    kinds=Kind.INEXACT,
)
def _triangular_solve(i: Instruction) -> Shape:
    a, b = _square(i), i.operands[1].shape
    fits = (a.type, a.rank, a.dims[:-2]) == (b.type, b.rank, b.dims[:-2])
    fits = fits and b.dims[-2 if i.attrs["left_side"] else -1] == a.dims[-1]
    require(fits, "cannot solve {} against {}", a, b)
    return b


def _per_feature(i: Instruction, statistics: int) -> Shape:
    source, axis = i.operands[0].shape, i.attrs["feature_index"]
    require_axes([axis], source.rank, "feature_index")
    wanted = source.with_dims([source.dims[axis]])
    for operand in i.operands[1 : 1 + statistics]:
        require(operand.shape == wanted, "expected {}, got {}", wanted, operand.shape)
    return wanted


@declare("batch-norm-inference", LINALG, 5, *NORMALIZING, kinds=Kind.FLOAT)
def _batch_norm_inference(i: Instruction) -> Shape:
    _per_feature(i, 4)
    return i.operands[0].shape


@declare("batch-norm-training", LINALG, 3, *NORMALIZING, kinds=Kind.FLOAT)
def _batch_norm_training(i: Instruction) -> Shape:
    return tuple_shape([i.operands[0].shape, *[_per_feature(i, 2)] * 2])


@declare("batch-norm-grad", LINALG, 5, *NORMALIZING, kinds=Kind.FLOAT)
def _batch_norm_grad(i: Instruction) -> Shape:
    source, gradient = i.operands[0].shape, i.operands[4].shape
    require(source == gradient, "the gradient must be {}, got {}", source, gradient)
    return tuple_shape([source, *[_per_feature(i, 3)] * 2])
