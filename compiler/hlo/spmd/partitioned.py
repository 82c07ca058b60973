"""Turns what the partitioner leaves, the program of one device, back into a program on whole arrays."""

from collections.abc import Sequence
from dataclasses import replace

from compiler.errors import UnsupportedError
from compiler.hlo import builder as b
from compiler.hlo.ir import Computation, Instruction, Module
from compiler.hlo.rewrite import rewrite_module
from compiler.hlo.shape import Shape
from compiler.hlo.spmd import devices, regions, tiles
from compiler.hlo.spmd.collectives import between_partitions
from compiler.hlo.spmd.sharding import Mesh, Sharding
from compiler.hlo.spmd.unrolling import Unrolling

STACKED_BODY = "as_partitioned"  # the name of the computation that `stacked` runs on each device


def without_schedule(module: Module) -> Module:
    """XLA's scheduler leaves control dependencies that hold only for its own copies and fusions."""

    def unordered(i: Instruction) -> Instruction:
        return replace(i, annotations=tuple(p for p in i.annotations if p[0] != "control-predecessors"))

    return rewrite_module(module, unordered) if module.is_scheduled else module


def stacked(module: Module) -> Module:
    """Every argument and result gains a leading dimension, with one entry for each device."""
    if not all(shape.is_array for shape in (*module.argument_shapes, *module.result_shapes)):
        raise UnsupportedError("unsupported type: arguments and results must be arrays or tuples")
    mesh = Mesh((devices.device_count(module),), ("devices",))
    module = without_schedule(regions.without_shardings(between_partitions(module)))
    entry = module.entry

    def by_device(shape: Shape) -> Sharding:
        return Sharding(mesh, (mesh.axes, *[()] * shape.rank))

    def with_leading(size: int) -> list[Shape]:
        return [shape.with_dims((size, *shape.dims)) for shape in module.argument_shapes]

    def body(*parts: Instruction) -> Instruction:
        leaves = (b.reshape(x, x.dims[1:]) for x in parts)
        call = b.make("call", *(b.nested(p.shape, leaves) for p in entry.parameters), to_apply=entry)
        return b.pack([b.reshape(x, (1, *x.dims)) for x in b.leaves(call)])

    ins, outs = list(map(by_device, module.argument_shapes)), list(map(by_device, module.result_shapes))
    parameters = [
        regions.sharded(b.parameter(k, shape), [ins[k]]) for k, shape in enumerate(with_leading(mesh.size))
    ]
    region = regions.manual_region(b.computation(STACKED_BODY, with_leading(1), body), parameters, ins, outs)
    root = b.pack(b.leaves(region))
    return Module(module.name, Computation.of("main", root, parameters), (), module.stack_frames)


def _shardings(i: Instruction) -> tuple[Sharding, ...]:
    return devices.shardings_of(i, {}) or (Sharding(),) * len(i.shape.leaves())


def assembled(
    module: Module,
    arguments: Sequence[Shape],
    in_shardings: Sequence[Sharding],
    results: Sequence[Shape],
    out_shardings: Sequence[Sharding],
) -> Module:
    """On one device, with whole arrays of these shapes as its arguments and results.

    Replicas of a result may differ, so the results follow once more for each further replica.
    """
    if not (
        len(arguments) == len(in_shardings) == len(module.argument_shapes)
        and len(results) == len(out_shardings) == len(module.result_shapes)
    ):
        raise UnsupportedError("the partitioner changed the number of arguments or results")
    unrolling = Unrolling(module)
    parameters = [b.parameter(k, shape) for k, shape in enumerate(arguments)]
    copies = [(x,) * unrolling.devices for x in parameters]
    local = unrolling.results(list(map(tiles.cut, copies, in_shardings, module.argument_shapes)))
    views = dict.fromkeys(zip(*map(tiles.assembled, local, out_shardings, results), strict=True))
    root = b.make("tuple", *(x for view in views for x in view))
    return Module(module.name, Computation.of(module.entry.name, root, parameters))


def whole(module: Module, before: Module) -> Module:
    """The same, with the arguments and results of `before`, which the partitioner was given."""
    given = [sharding for parameter in before.entry.parameters for sharding in _shardings(parameter)]
    returned = _shardings(before.entry.root)
    return assembled(module, before.argument_shapes, given, before.result_shapes, returned)
