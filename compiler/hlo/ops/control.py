"""Tuples, calls, loops and branches."""

from compiler.hlo.attributes import BOOL, COMPUTATION, COMPUTATIONS, INT, INTS, choice
from compiler.hlo.ir import Computation, Instruction
from compiler.hlo.ops.table import (
    Attr,
    Family,
    declare,
    require,
    require_axes,
    require_rank,
    require_signature,
)
from compiler.hlo.shape import Shape, one_or_tuple, tuple_shape
from compiler.hlo.types import PRED, S32

CONTROL = Family.CONTROL
TO_APPLY = Attr("to_apply", COMPUTATION)


def branches(i: Instruction) -> tuple[Computation, ...]:
    """A conditional's branches, in the order of its operands. True selects the first."""
    return tuple(i.called())


@declare("tuple", CONTROL, None)
def _tuple(i: Instruction) -> Shape:
    return tuple_shape(operand.shape for operand in i.operands)


@declare("get-tuple-element", CONTROL, 1, Attr("index", INT))
def _get_tuple_element(i: Instruction) -> Shape:
    source, index = i.operands[0].shape, i.attrs["index"]
    require(0 <= index < len(source.elements), "{} has no element {}", source, index)
    element: Shape = source.elements[index]
    return element


@declare("copy opt-barrier", CONTROL, 1)
def _identity(i: Instruction) -> Shape:
    return i.operands[0].shape


@declare("call", CONTROL, None, TO_APPLY)
@declare(
    "fusion",
    CONTROL,
    None,
    Attr("kind", choice("kLoop", "kInput", "kOutput", "kCustom")),
    Attr("calls", COMPUTATION),
)
def _call(i: Instruction) -> Shape:
    return require_signature(i.called()[0], (operand.shape for operand in i.operands))


@declare("while", CONTROL, 1, Attr("condition", COMPUTATION), Attr("body", COMPUTATION))
def _while(i: Instruction) -> Shape:
    state = i.operands[0].shape
    require_signature(i.attrs["condition"], [state], Shape(PRED))
    return require_signature(i.attrs["body"], [state], state)


@declare(
    "conditional",
    CONTROL,
    None,
    Attr("true_computation", COMPUTATION, None),
    Attr("false_computation", COMPUTATION, None),
    Attr("branch_computations", COMPUTATIONS, ()),
)
def _conditional(i: Instruction) -> Shape:
    choices = branches(i)
    require(choices and len(i.operands) == len(choices) + 1, "needs an operand for each branch")
    selector = i.operands[0].shape
    fits = selector == Shape(S32) or (selector == Shape(PRED) and len(choices) == 2)
    require(fits, "the selector must be s32[], or pred[] for two branches, got {}", selector)
    for branch, operand in zip(choices, i.operands[1:], strict=True):
        require_signature(branch, [operand.shape], choices[0].root.shape)
    return choices[0].root.shape


@declare(
    "scan",
    CONTROL,
    None,
    Attr("dimensions", INTS, axes_of=0),
    Attr("num_carries", INT),
    Attr("is_reverse", BOOL, False),
    TO_APPLY,
)
def _scan(i: Instruction) -> Shape:
    """The body maps (slices, carries) to (slices of the results, carries)."""
    count, axes, body = len(i.operands) - i.attrs["num_carries"], i.attrs["dimensions"], i.called()[0]
    require(0 < count <= len(i.operands), "needs at least one array before the carries")
    require_rank(axes, 1, "dimensions")
    arrays, carries = ([o.shape for o in part] for part in (i.operands[:count], i.operands[count:]))
    axis = axes[0]
    for array in arrays:
        require_axes(axes, array.rank, "dimensions")
        require(array.dims[axis] == arrays[0].dims[axis], "arrays must have one length")
    slices = [array.with_dims(array.dims[:axis] + array.dims[axis + 1 :]) for array in arrays]
    step = require_signature(body, slices + carries)
    parts = list(step.elements) if step.is_tuple else [step]
    outputs = parts[: len(parts) - len(carries)]
    require(parts[len(outputs) :] == carries, "{} must return the carries last", body.name)
    require(all(o.is_array and o.rank >= axis for o in outputs), "cannot stack {}", outputs)
    length = arrays[0].dims[axis]
    stacked = [o.with_dims((*o.dims[:axis], length, *o.dims[axis:])) for o in outputs]
    return one_or_tuple(stacked + carries)
