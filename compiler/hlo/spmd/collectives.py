"""What each collective gives each device, as ordinary ops on all the devices' operands."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, reduce
from itertools import count

from compiler.errors import InvalidHloError
from compiler.hlo import builder as b
from compiler.hlo.definitions import DEFINITIONS
from compiler.hlo.ir import Computation, Instruction, Module
from compiler.hlo.ops import OPS, Family
from compiler.hlo.ops.spmd import COLLECTIVE_STARTS, is_collective, is_sharding_marker
from compiler.hlo.replica_groups import ReplicaGroups
from compiler.hlo.rewrite import rewrite, rewrite_module
from compiler.hlo.spmd.devices import device_counts
from compiler.hlo.types import U32

Copies = tuple[Instruction, ...]  # one value on each device; where they are surely equal, one instruction


def _device_lists(
    i: Instruction, lists: Sequence[Sequence[int]], replicas: int, partitions: int
) -> list[list[int]]:
    """The groups or pairs in terms of devices, which are numbered by replica and then by partition."""
    if i.attrs.get("use_global_device_ids"):
        return [list(each) for each in lists or [range(replicas * partitions)]]
    if i.attrs["channel_id"] is None:  # the same partition of several replicas
        lists = lists or [range(replicas)]
        return [[r * partitions + p for r in each] for each in lists for p in range(partitions)]
    if "use_global_device_ids" in i.attrs:  # every partition of several replicas
        lists = lists or [range(replicas)]
        return [[r * partitions + p for p in range(partitions) for r in each] for each in lists]
    lists = lists or [range(partitions)]  # several partitions of one replica
    return [[r * partitions + p for p in each] for each in lists for r in range(replicas)]


def between_partitions(module: Module) -> Module:
    """The same work on one replica, with a partition for each device, and only synchronous collectives."""
    replicas, partitions = device_counts(module)
    channels = count(1 + max((i.attrs.get("channel_id") or 0 for i in module.all_instructions()), default=0))

    def synchronous(i: Instruction) -> Instruction | None:
        is_asynchronous = i.opcode.replace("-done", "-start") in COLLECTIVE_STARTS or (
            i.opcode.startswith("async-")
        )
        return DEFINITIONS[i.opcode](i) if is_asynchronous else None

    def renumbered(i: Instruction) -> Instruction | None:
        if i.opcode in ("replica-id", "partition-id"):
            if i.opcode == "partition-id" and replicas == 1:
                return None
            operation = "divide" if i.opcode == "replica-id" else "remainder"
            return b.make(operation, b.make("partition-id"), b.scalar(partitions, U32))
        if not is_collective(i):
            return None
        changed: dict[str, object] = {"channel_id": i.attrs["channel_id"] or next(channels)}
        if "use_global_device_ids" in i.attrs:
            changed["use_global_device_ids"] = True
        if i.opcode != "collective-permute":
            groups = _device_lists(i, i.attrs["replica_groups"].groups, replicas, partitions)
            # StableHLO has no all-to-all of a tuple, and the op that stands in takes only listed groups.
            if ReplicaGroups.listed(groups) != i.attrs["replica_groups"] or i.shape.is_tuple:
                changed["replica_groups"] = ReplicaGroups.listed(groups)
        elif pairs := i.attrs["source_target_pairs"]:
            changed["source_target_pairs"] = tuple(map(tuple, _device_lists(i, pairs, replicas, partitions)))
        return i.with_attrs(**changed)

    if not any(map(is_collective, module.all_instructions())):
        return module
    module = rewrite_module(rewrite_module(module, synchronous), renumbered)
    kept = [pair for pair in module.annotations if pair[0] not in ("replica_count", "num_partitions")]
    return replace(module, annotations=(*kept, ("num_partitions", str(replicas * partitions))))


def _combined(reducer: Computation, values: Copies) -> Instruction:
    """From left to right. The oracle lets XLA regroup a chain of sums or products."""
    root = rewrite(reducer, lambda i: i.operands[0] if is_sharding_marker(i) else None).root
    is_one_op = OPS[root.opcode].family is Family.ELEMENTWISE and set(root.operands) == set(
        reducer.parameters
    )

    def combine(x: Instruction, y: Instruction) -> Instruction:
        if is_one_op and len(root.operands) == 2 and not root.attrs:
            return b.make(root.opcode, x, y)
        return b.make("map", x, y, dimensions=tuple(range(x.shape.rank)), to_apply=reducer)

    return reduce(combine, values)


def joined(values: Sequence[Instruction], axis: int) -> Instruction:
    return values[0] if len(values) == 1 else b.make("concatenate", *values, dimensions=(axis,))


def _split(x: Instruction, axis: int, parts: int) -> list[Instruction]:
    size, left_over = divmod(x.dims[axis], parts)
    if left_over:
        raise InvalidHloError(f"{parts} devices cannot share dimension {axis} of {x.shape}")
    return [b.slice_axis(x, axis, k * size, (k + 1) * size) for k in range(parts)]


def _all_to_all(i: Instruction, values: Copies) -> list[Instruction]:
    (axis,) = i.attrs["dimensions"]
    sent = [_split(x, axis, len(values)) for x in values]
    return [joined(received, axis) for received in zip(*sent, strict=True)]


# From one operand on each member of a group, to the result on each.
_IN_GROUP: dict[str, Callable[[Instruction, Copies], Sequence[Instruction]]] = {
    "all-reduce": lambda i, values: [_combined(i.attrs["to_apply"], values)] * len(values),
    "all-gather": lambda i, values: [joined(values, *i.attrs["dimensions"])] * len(values),
    "reduce-scatter": lambda i, values: _split(
        _combined(i.attrs["to_apply"], values), i.attrs["dimensions"][0], len(values)
    ),
    "all-to-all": _all_to_all,
    "collective-broadcast": lambda _, values: [values[0]] * len(values),
}


def _groups(i: Instruction, devices: int) -> Sequence[Sequence[int]]:
    groups: Sequence[Sequence[int]] = i.attrs["replica_groups"].groups or [range(devices)]
    members = sorted(device for group in groups for device in group)
    may_leave_out = i.opcode == "collective-broadcast"
    if members != [device for device in range(devices) if device in members or not may_leave_out]:
        raise InvalidHloError(f"{i.opcode}: its groups must hold each of {devices} devices once")
    return groups


def _exchanged(i: Instruction, copies: Copies) -> Copies:
    """One operand's result. A device that receives nothing gets zeros."""
    result = [b.full(0, copies[0].shape)] * len(copies)
    if i.opcode == "collective-permute":
        for source, target in i.attrs["source_target_pairs"]:
            if not (0 <= source < len(copies) and 0 <= target < len(copies)):
                raise InvalidHloError(f"collective-permute: there are only {len(copies)} devices")
            result[target] = copies[source]
        return tuple(result)
    in_group = cache(_IN_GROUP[i.opcode])  # groups that hold the same values get the same results
    for group in _groups(i, len(copies)):
        for device, value in zip(group, in_group(i, tuple(copies[d] for d in group)), strict=True):
            result[device] = value
    return tuple(result)


def results(i: Instruction, operands: Sequence[Copies]) -> list[Copies]:
    """Each array of the result of a collective that `between_partitions` has put in order."""
    if i.opcode != "all-to-all" or i.attrs["dimensions"]:
        return [_exchanged(i, copies) for copies in operands]
    received: dict[int, list[Instruction]] = {}
    for group in _groups(i, len(operands[0])):
        if len(group) != len(operands):
            raise InvalidHloError("all-to-all: needs one operand for each device of a group")
        received |= {device: [operands[k][source] for source in group] for k, device in enumerate(group)}
    return list(zip(*(received[device] for device in sorted(received)), strict=True))
