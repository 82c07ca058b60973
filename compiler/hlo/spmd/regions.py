"""Finds and builds sharding constraints, and manual regions in the form that Shardy gives them in HLO.

A region is three instructions: a custom call that cuts its operands into tiles, a call of the body that
each device runs on its own tiles, and a custom call that puts the devices' results together.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from compiler.errors import InvalidHloError
from compiler.hlo import builder as b
from compiler.hlo.ir import Computation, Instruction, Module
from compiler.hlo.ops.spmd import CONSTRAINT, SHARDY_TO_GLOBAL, SHARDY_TO_LOCAL, is_sharding_marker, target_of
from compiler.hlo.rewrite import rewrite_module
from compiler.hlo.shape import Shape, one_or_tuple
from compiler.hlo.spmd import devices, notation
from compiler.hlo.spmd.sharding import Axes, Mesh, Sharding

SIDE_EFFECT = ("custom_call_has_side_effect", "true")


def without_sharding(i: Instruction) -> Instruction:
    """Also without Shardy's frontend attributes, and any others that stand with them."""
    kept = tuple(
        (key, text)
        for key, text in i.annotations
        if key != "sharding" and not (key == "frontend_attributes" and "xla.sdy.sharding=" in text)
    )
    return i if kept == i.annotations else replace(i, annotations=kept)


def annotated(i: Instruction, leaves: Sequence[str]) -> Instruction:
    """With `sharding=`, from one written sharding for each array in its result."""
    text = notation.write_tuple(leaves) if i.shape.is_tuple else leaves[0]
    return replace(i, annotations=(*without_sharding(i).annotations, ("sharding", text)))


def sharded(i: Instruction, shardings: Sequence[Sharding]) -> Instruction:
    """With `sharding=` in the notation of named axes."""
    ranks = (leaf.rank for leaf in i.shape.leaves())
    return annotated(i, list(map(notation.write_named, shardings, ranks)))


def marker(target: str, operands: Sequence[Instruction], shape: Shape, *more: tuple[str, str]) -> Instruction:
    call = b.make("custom-call", *operands, shape=shape)
    return replace(call, annotations=(("custom_call_target", f'"{target}"'), *more))


def constrained(x: Instruction, sharding: Sharding) -> Instruction:
    return sharded(marker(CONSTRAINT, [x], x.shape), [sharding])


def without_shardings(module: Module) -> Module:
    """The module must have no manual regions, whose shardings are part of their meaning."""

    def plain(i: Instruction) -> Instruction:
        return i.operands[0] if is_sharding_marker(i) else without_sharding(i)

    return rewrite_module(module, plain)


def manual_region(
    body: Computation,
    operands: Sequence[Instruction],
    in_shardings: Sequence[Sharding],
    out_shardings: Sequence[Sharding],
    along: Axes = (),
) -> Instruction:
    """A region that is manual along these axes of the shardings' mesh, or else along all of them."""
    manual = Sharding(out_shardings[0].mesh, manual=along, is_manual=not along)
    local: list[Instruction] = []
    if operands:
        placed = [
            sharded(marker(CONSTRAINT, [x], x.shape, SIDE_EFFECT), [sharding])
            for x, sharding in zip(operands, in_shardings, strict=True)
        ]
        shape = one_or_tuple(parameter.shape for parameter in body.parameters)
        to_local = marker(SHARDY_TO_LOCAL, placed, shape, SIDE_EFFECT)
        local = b.elements(sharded(to_local, [manual] * len(operands)))
    call = sharded(b.make("call", *local, to_apply=body), [manual] * len(out_shardings))
    wholes = [
        tile.with_dims(size * count for size, count in zip(tile.dims, sharding.tiles, strict=True))
        for tile, sharding in zip(call.shape.leaves(), out_shardings, strict=True)
    ]
    to_global = marker(SHARDY_TO_GLOBAL, b.elements(call), one_or_tuple(wholes), SIDE_EFFECT)
    return sharded(to_global, out_shardings)


@dataclass(frozen=True, eq=False)
class Region:
    body: Computation
    operands: Sequence[Instruction]  # the whole arrays
    in_shardings: Sequence[Sharding]
    out_shardings: Sequence[Sharding]
    manual_axes: tuple[str, ...]
    results: Sequence[Shape]  # whole, too

    @property
    def mesh(self) -> Mesh:
        return self.out_shardings[0].mesh

    @property
    def is_fully_manual(self) -> bool:
        sizes = zip(self.mesh.names, self.mesh.sizes, strict=True)
        return all(name in self.manual_axes or size == 1 for name, size in sizes)


def _source(parts: Sequence[Instruction]) -> Instruction:
    """The one instruction whose results these are, all of them and in order."""
    if len(parts) == 1 and parts[0].opcode != "get-tuple-element":
        return parts[0]
    sources = {x.operands[0] if x.attrs.get("index") == k else None for k, x in enumerate(parts)}
    source = sources.pop() if len(sources) == 1 else None
    if source is None or len(source.shape.elements) != len(parts):
        raise InvalidHloError("a manual region's ends must take and give all the values of its call")
    return source


def _manual_axes(end: Instruction, call: Instruction, mesh: Mesh) -> tuple[str, ...]:
    if listed := devices.frontend_attribute(end.annotations, "xla.sdy.manual_axes"):
        return tuple(re.findall(r'"([^"]*)"', listed))
    inside = (*devices.shardings_of(call, {}), Sharding())[0]
    names = zip(mesh.names, mesh.axes, strict=True)
    return tuple(name for name, axis in names if inside.is_manual or axis in inside.manual)


def _before_placing(x: Instruction) -> Instruction:
    """XLA writes the sharding of a region's operand as a constraint that has a side effect."""
    return x.operands[0] if is_sharding_marker(x) and SIDE_EFFECT in x.annotations else x


def region_ending_at(end: Instruction, meshes: devices.Meshes) -> Region | None:
    """Raises InvalidHloError for the end of something that Shardy would not take as a region."""
    if target_of(end) != SHARDY_TO_GLOBAL:
        return None
    call = _source(end.operands)
    start = _source(call.operands) if call.operands else None
    if call.opcode != "call" or (start and target_of(start) != SHARDY_TO_LOCAL):
        raise InvalidHloError("a manual region must be one call between its two ends")
    operands = start.operands if start else ()
    ins = devices.boundary_shardings(start, meshes) if start else ()
    outs = devices.boundary_shardings(end, meshes)
    mesh = max((sharding.mesh for sharding in (*outs, *ins)), key=lambda mesh: mesh.size)
    if not mesh.names or any(sharding.mesh not in (mesh, Mesh()) for sharding in (*ins, *outs)):
        raise InvalidHloError("the shardings of a manual region must be on one mesh with named axes")
    ins, outs = (tuple(replace(sharding, mesh=mesh) for sharding in side) for side in (ins, outs))
    wholes = [_before_placing(x) for x in operands]
    region = Region(call.called()[0], wholes, ins, outs, _manual_axes(end, call, mesh), end.shape.leaves())
    tiles = [x.shape for x in (*call.operands, *end.operands)]
    for whole, tile, sharding in zip(
        (*(x.shape for x in operands), *end.shape.leaves()), tiles, (*ins, *outs), strict=True
    ):
        if not region.manual_axes or (
            region.is_fully_manual and sharding.local_dims(whole.dims) != tile.dims
        ):
            raise InvalidHloError(f"{tile} is not the tile of {whole} that its manual region names")
    return region
