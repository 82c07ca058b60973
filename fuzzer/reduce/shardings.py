"""Reduction passes that drop shardings, mesh axes and devices, and that shorten manual regions."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from compiler.errors import UserError
from compiler.hlo import builder as b
from compiler.hlo.ir import Computation, Instruction, Module
from compiler.hlo.ops.spmd import CONSTRAINT, RESULT_MARKER, is_sharding_marker, spans_devices, target_of
from compiler.hlo.rewrite import rewrite_module
from compiler.hlo.shape import flatten
from compiler.hlo.spmd import devices, notation, regions, tiles
from compiler.hlo.spmd.sharding import Axes, Axis, Mesh, Sharding, axes_of_sizes, finest_axes, parts_of
from compiler.hlo.spmd.unrolling import involves_devices, on_one_device
from fuzzer.case.inputs import Inputs
from fuzzer.reduce.edit import Editor, Proposal
from fuzzer.targets.trial import Trial

_ABOUT_DEVICES = ("num_partitions", "replica_count", "frontend_attributes")


def complexity(module: Module) -> int:
    """Falls as shardings lose axes, and as meshes lose devices."""
    written = "".join(dict(i.annotations).get("sharding", "") for i in module.all_instructions())
    return len(written) + sum(int(number) for number in re.findall(r"\d{1,9}", written))


def _without_header(module: Module) -> Module:
    """The shardings themselves say how many devices there are."""
    return replace(module, annotations=tuple(p for p in module.annotations if p[0] not in _ABOUT_DEVICES))


def _written(i: Instruction, shardings: tuple[Sharding, ...]) -> Instruction:
    if target_of(i) == RESULT_MARKER:
        i = regions.marker(CONSTRAINT, i.operands, i.shape)
    texts = [
        notation.write_named(sharding, leaf.rank) if sharding.mesh.names else notation.write_gspmd(sharding)
        for sharding, leaf in zip(shardings, i.shape.leaves(), strict=True)
    ]
    return regions.annotated(i, texts)


def _changed(e: Editor, change: Callable[[Sharding], Sharding]) -> Trial:
    """Every sharding, changed and written out in full, so that none refers to the module's header."""
    meshes = devices.meshes_of(e.module)

    def rule(i: Instruction) -> Instruction:
        shardings = devices.shardings_of(i, meshes)
        return _written(i, tuple(map(change, shardings))) if shardings else regions.without_sharding(i)

    return e.with_module(_without_header(rewrite_module(e.module, rule)))


def _spans_devices(e: Editor) -> bool:
    return any(map(spans_devices, e.module.all_instructions()))


def _is_sharded(e: Editor) -> bool:
    """A malformed sharding is kept as it is: a user's own test may be about just that."""
    try:
        return devices.device_count(e.module) > 1
    except UserError:
        return False


def one_device(e: Editor) -> Iterator[Proposal]:
    """A failure that stays is not the partitioner's."""
    if _is_sharded(e):
        yield lambda: e.with_module(_without_header(regions.without_shardings(on_one_device(e.module))))
        if not _spans_devices(e):
            yield partial(_changed, e, lambda sharding: sharding)


def _remeshed(old: Axes, sizes: tuple[int, ...], sharding: Sharding) -> Sharding:
    """On a mesh in which the `old` axes have these sizes. One of size 1 is gone. Devices are in order."""
    if not sharding.mesh.sizes:
        return sharding
    new = dict(zip(old, axes_of_sizes(sizes), strict=True))
    kept = [size for size in sizes if size > 1]
    mesh = Mesh(tuple(kept), tuple("abcdefgh"[: len(kept)]) if sharding.mesh.names else ())
    dims = (
        tuple(new[part] for axis in axes for part in parts_of(axis, old) if new[part].size > 1)
        for axes in sharding.dims
    )
    return Sharding(mesh, tuple(dims))


def meshes(e: Editor) -> Iterator[Proposal]:
    """A collective lists its devices, so a module that has one keeps its mesh."""
    if not _is_sharded(e) or _spans_devices(e):
        return
    named, count = devices.meshes_of(e.module), devices.device_count(e.module)
    shardings = [s for i in e.module.all_instructions() for s in devices.shardings_of(i, named)]
    used = [axis for s in shardings for axes in (s.mesh.axes, *s.dims) for axis in axes]
    old = finest_axes(used, count) or ()
    if len(old) > 8:
        return
    sizes = tuple(axis.size for axis in old)
    if old and any(s.mesh.device_ids for s in shardings):
        yield partial(_changed, e, partial(_remeshed, old, sizes))
    for k, size in enumerate(sizes):
        for smaller in (n for n in (1, 2, 3, 4) if n < size and (n > 1 or len(sizes) > 1)):
            yield partial(_changed, e, partial(_remeshed, old, (*sizes[:k], smaller, *sizes[k + 1 :])))


def _simpler_annotations(
    i: Instruction, sharding: Sharding
) -> Iterator[Callable[[Instruction], Instruction]]:
    def without(dropped: Axis, x: Instruction) -> Instruction:
        dims = tuple(tuple(axis for axis in axes if axis != dropped) for axes in sharding.dims)
        return _written(x, (replace(sharding, dims=dims, spelling=""),))

    if notation.open_dims(sharding):
        yield partial(_written, shardings=(notation.with_open_dims(sharding, ()),))
    if not is_sharding_marker(i):  # other passes remove those
        yield regions.without_sharding
    for axes in sharding.dims:
        yield from (partial(without, axis) for axis in axes)


def each_sharding(e: Editor) -> Iterator[Proposal]:
    if not _is_sharded(e) or devices.meshes_of(e.module):
        return
    for computation, i in e.instructions():
        shardings = devices.shardings_of(i, {})
        if not shardings or shardings[0].is_manual or spans_devices(i):
            continue
        if i.shape.is_tuple:
            yield partial(e.replacing, computation, i, regions.without_sharding)
        elif regions.SIDE_EFFECT not in i.annotations:
            if computation is e.entry and is_sharding_marker(i):
                yield partial(_as_sharded_parameter, e, i, shardings)
            for form in _simpler_annotations(i, shardings[0]):
                yield partial(_replacing, e, computation, i, form)


def _replacing(
    e: Editor, computation: Computation, old: Instruction, form: Callable[[Instruction], Instruction]
) -> Trial:
    if old not in e.arguments:
        return e.replacing(computation, old, form)
    new = form(old)
    return e.substituted(computation, lambda i, _: new if i is old else None, {new: e.arguments[old]})


def _as_sharded_parameter(e: Editor, constraint: Instruction, shardings: tuple[Sharding, ...]) -> Trial:
    parameter = _written(b.parameter(-1, constraint.shape), shardings)
    given = {parameter: e.traced[constraint]} if e.has_inputs else {}
    return e.substituted(e.entry, lambda i, _: parameter if i is constraint else None, given)


def _body_alone(e: Editor, region: regions.Region, device: int) -> Trial:
    """The body as the program, on the tiles of one device. Its manual axes become replicated ones."""
    arrays = []
    for whole, sharding, tile in zip(
        region.operands, region.in_shardings, region.body.parameters, strict=True
    ):
        (value,) = flatten(e.traced[whole])
        arrays.append(value[:, *tiles.window(sharding, whole.shape, tile.shape, device)])
    alone = Editor(Trial(e.module.with_entry(region.body), e.trial.settings, Inputs(arrays, 1)))
    return _changed(alone, lambda sharding: replace(sharding, manual=()))


def _ending_at(e: Editor, region: regions.Region, last: Instruction) -> Trial:
    body, mesh = Computation.of(region.body.name, last, region.body.parameters), region.mesh
    along = tuple(
        axis for name, axis in zip(mesh.names, mesh.axes, strict=True) if name in region.manual_axes
    )
    by_device = Sharding(mesh, (along, *[()] * (last.shape.rank - 1)))
    along = () if region.is_fully_manual else along
    return e.with_root(regions.manual_region(body, region.operands, region.in_shardings, [by_device], along))


def earlier_in_region(e: Editor) -> Iterator[Proposal]:
    """A value inside a manual region becomes the program's result; or its body becomes the program."""
    if not _is_sharded(e):
        return
    for i in e.entry.live:
        try:
            region = regions.region_ending_at(i, devices.meshes_of(e.module))
        except UserError:
            continue
        if region and not region.is_fully_manual and e.has_inputs and not involves_devices(region.body):
            yield from (partial(_body_alone, e, region, device) for device in (0, region.mesh.size - 1))
        if region:
            for last in (x for x in region.body.live if x.shape.rank):
                yield partial(_ending_at, e, region, last)
