"""What a module's annotations say about its devices and shardings."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache

from compiler.errors import InvalidHloError, LimitError
from compiler.hlo import limits
from compiler.hlo.ir import Annotations, Instruction, Module
from compiler.hlo.ops.spmd import (
    CONSTRAINT,
    RESULT_MARKER,
    TO_GLOBAL,
    TO_LOCAL,
    is_collective,
    is_sharding_marker,
    target_of,
)
from compiler.hlo.spmd import notation
from compiler.hlo.spmd.sharding import Mesh, Sharding

Meshes = Mapping[str, Mesh]


def frontend_attribute(annotations: Annotations, name: str) -> str | None:
    """A frontend attribute whose value is a string, without its quotes and escapes."""
    written = dict(annotations).get("frontend_attributes", "")
    found = re.search(rf'{re.escape(name)}="((?:[^"\\]++|\\.)*+)"', written)
    return re.sub(r"\\(.)", r"\1", found[1]) if found else None


def meshes_of(module: Module) -> Meshes:
    """JAX's HLO for Shardy names its meshes here, and has the real shardings in frontend attributes."""
    return notation.read_meshes(dict(module.annotations).get("frontend_attributes", "").replace('\\"', '"'))


def shardings_of(i: Instruction, meshes: Meshes) -> tuple[Sharding, ...]:
    """One for each array in the result, or none."""
    if not i.annotations:
        return ()
    if target_of(i) in (CONSTRAINT, RESULT_MARKER) and not is_sharding_marker(i):
        raise InvalidHloError(f"{target_of(i)} must have one operand, of its own shape, {i.shape}")
    if shardy := frontend_attribute(i.annotations, "xla.sdy.sharding"):
        found = notation.read_shardy(shardy, meshes)
    elif not meshes and (written := dict(i.annotations).get("sharding")):
        found = notation.read_hlo(written)
    else:
        return ()
    leaves = i.shape.leaves()
    found = found * len(leaves) if len(found) == 1 else found
    if len(found) != len(leaves) or not all(s.fits(leaf.dims) for s, leaf in zip(found, leaves, strict=True)):
        raise InvalidHloError(f"the sharding of {i.name or i.opcode} does not fit its shape, {i.shape}")
    return found


def boundary_shardings(i: Instruction, meshes: Meshes) -> tuple[Sharding, ...]:
    """Of the whole arrays that enter, or that leave, a manual region at `i`."""
    enters = target_of(i) in TO_LOCAL
    if listed := frontend_attribute(i.annotations, f"xla.sdy.{'in' if enters else 'out'}_shardings"):
        found = notation.read_shardy(listed, meshes)
    else:
        found = tuple(s for x in (i.operands if enters else [i]) for s in shardings_of(x, meshes))
    if not len(found) == len(i.operands) == len(i.shape.leaves()):
        raise InvalidHloError(f"{target_of(i)} needs a sharding and a result for each operand")
    return found


def _declared(module: Module, name: str) -> int:
    written = dict(module.annotations).get(name, "")
    return max(int(written[:9]), 1) if written.isdecimal() else 1


def _listed_devices(module: Module, across_partitions: bool) -> Iterator[int]:
    """A collective that has a channel is one between partitions. Without one, it is between replicas."""
    for i in filter(is_collective, module.all_instructions()):
        if (i.attrs.get("channel_id") is not None) == across_partitions:
            groups = i.attrs.get("replica_groups")
            for group in groups.groups if groups else i.attrs.get("source_target_pairs", ()):
                yield from group


@lru_cache(maxsize=16)
def device_counts(module: Module) -> tuple[int, int]:
    """How many replicas the module names, and how many partitions."""
    meshes = meshes_of(module)
    sizes = {mesh.size for mesh in meshes.values()}
    sizes |= {s.mesh.size for i in module.all_instructions() for s in shardings_of(i, meshes)}
    sizes = (sizes | {_declared(module, "num_partitions")}) - {1}
    if len(sizes) > 1:
        raise InvalidHloError(f"the module names different numbers of devices: {sorted(sizes)}")
    replicas = max(_declared(module, "replica_count"), 1 + max(_listed_devices(module, False), default=0))
    partitions = (
        sizes.pop() if sizes else max((1 + max(_listed_devices(module, True), default=0)) // replicas, 1)
    )
    if replicas * partitions > limits.DEVICES:
        raise LimitError(f"the module is past the limit of {limits.DEVICES:,} devices")
    return replicas, partitions


def device_count(module: Module) -> int:
    replicas, partitions = device_counts(module)
    return replicas * partitions


def is_partitioned(module: Module) -> bool:
    """Whether the module is what each of several devices runs, and not a program on whole arrays."""
    if any(target_of(i) in TO_GLOBAL for i in module.all_instructions()) or device_count(module) == 1:
        return False
    is_xla_s_own = module.is_scheduled or "_spmd" in module.entry.name
    return is_xla_s_own or device_counts(module)[0] > 1 or any(map(is_collective, module.all_instructions()))
