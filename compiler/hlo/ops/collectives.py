"""Ops that exchange data between devices. `Interpreter.external` is where they get a meaning."""

from compiler.hlo.attributes import BOOL, COMPUTATION, INT, INT_LISTS, INTS
from compiler.hlo.ir import Instruction
from compiler.hlo.ops.table import (
    Attr,
    Family,
    declare,
    require,
    require_axes,
    require_rank,
    require_signature,
)
from compiler.hlo.replica_groups import REPLICA_GROUPS, ReplicaGroups
from compiler.hlo.shape import Shape, one_or_tuple, tuple_shape
from compiler.hlo.types import U32

COLLECTIVE = Family.COLLECTIVE
CHANNEL = Attr("channel_id", INT, None)
GROUPED = (
    CHANNEL,
    Attr("replica_groups", REPLICA_GROUPS, ReplicaGroups()),
    Attr("constrain_layout", BOOL, False),
)
GLOBAL_IDS = Attr("use_global_device_ids", BOOL, False)
AXIS = Attr("dimensions", INTS, axes_of=0)
TO_APPLY = Attr("to_apply", COMPUTATION)
GATHERING = (*GROUPED, GLOBAL_IDS, AXIS)
REDUCING = (*GROUPED, GLOBAL_IDS, TO_APPLY)
PERMUTING = (CHANNEL, Attr("source_target_pairs", INT_LISTS))


@declare("replica-id partition-id", COLLECTIVE, 0)
def _device_number(_: Instruction) -> Shape:
    return Shape(U32)


@declare("collective-broadcast", COLLECTIVE, None, *GROUPED[:2])
def _unchanged(i: Instruction) -> Shape:
    require(i.operands, "needs at least one operand")
    return one_or_tuple(operand.shape for operand in i.operands)


@declare("collective-permute", COLLECTIVE, None, *PERMUTING)
def _collective_permute(i: Instruction) -> Shape:
    pairs = i.attrs["source_target_pairs"]
    require(all(len(pair) == 2 for pair in pairs), "source_target_pairs must be pairs")
    for ends in zip(*pairs, strict=True):
        require(len(set(ends)) == len(ends), "a device may send once and receive once, got {}", pairs)
    return _unchanged(i)


@declare("all-reduce", COLLECTIVE, None, *REDUCING)
def _all_reduce(i: Instruction) -> Shape:
    shape = _unchanged(i)
    for scalar in {Shape(operand.type) for operand in i.operands}:
        require_signature(i.attrs["to_apply"], [scalar] * 2, scalar)
    return shape


def _resized(i: Instruction, grows: bool) -> Shape:
    """Each operand, with one dimension multiplied or divided by the number of devices in a group.

    That number may depend on the module's device counts, so a shape that is written out decides it.
    """
    _unchanged(i)
    require_rank(i.attrs["dimensions"], 1, "dimensions")
    (axis,), groups, written = i.attrs["dimensions"], i.attrs["replica_groups"].groups, i.shape.leaves()
    results = []
    for k, source in enumerate(operand.shape for operand in i.operands):
        require_axes([axis], source.rank, "dimensions")
        old, devices = source.dims[axis], max(len(groups[0]), 1) if groups else 1
        new = old * devices if grows else old // devices
        if k < len(written) and written[k].rank == source.rank:
            new = written[k].dims[axis]
        part, whole = (old, new) if grows else (new, old)
        require(whole % part == 0 if part else whole == 0, "{} is not a multiple of {}", whole, part)
        results.append(source.with_dims((*source.dims[:axis], new, *source.dims[axis + 1 :])))
    return one_or_tuple(results)


@declare("all-gather", COLLECTIVE, None, *GATHERING)
def _all_gather(i: Instruction) -> Shape:
    return _resized(i, grows=True)


@declare("reduce-scatter", COLLECTIVE, None, *GROUPED, GLOBAL_IDS, AXIS, TO_APPLY)
def _reduce_scatter(i: Instruction) -> Shape:
    _all_reduce(i)
    return _resized(i, grows=False)


@declare("all-to-all", COLLECTIVE, None, *GROUPED, Attr("dimensions", INTS, (), axes_of=0))
def _all_to_all(i: Instruction) -> Shape:
    """It splits one array along a dimension or, without one, takes an operand for each device."""
    shape, axes = _unchanged(i), i.attrs["dimensions"]
    if not axes:
        return tuple_shape(operand.shape for operand in i.operands)
    require(len(i.operands) == len(axes) == 1, "splits one operand along one dimension")
    require_axes(axes, shape.rank, "dimensions")
    return shape
