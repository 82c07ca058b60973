"""Cuts a whole array into the devices' tiles, and puts tiles together again."""

import math
from functools import cache
from itertools import product

from compiler.errors import InvalidHloError
from compiler.hlo import builder as b
from compiler.hlo.attributes import Range
from compiler.hlo.ir import Instruction
from compiler.hlo.shape import Dims, Shape
from compiler.hlo.spmd.collectives import Copies, joined
from compiler.hlo.spmd.sharding import Sharding


def _tile_numbers(sharding: Sharding, whole: Shape, local: Shape, devices: int) -> tuple[Dims, list[Dims]]:
    """How many tiles each dimension has, and which tile each device holds.

    A region may be manual along only the major axes of a sharding, and then has fewer, larger tiles.
    """
    tiles = sharding.tiles or (1,) * whole.rank
    if local.type is whole.type and local.rank == whole.rank == len(tiles):
        counts = tuple(size // part if part else 1 for size, part in zip(whole.dims, local.dims, strict=True))
        is_whole = tuple(map(math.prod, zip(counts, local.dims, strict=True))) == whole.dims
        if is_whole and all(count and all_ % count == 0 for all_, count in zip(tiles, counts, strict=True)):
            held = [sharding.tile_of(device) or (0,) * whole.rank for device in range(devices)]
            return counts, [
                tuple(k * count // all_ for k, count, all_ in zip(tile, counts, tiles, strict=True))
                for tile in held
            ]
    raise InvalidHloError(f"{local} is no tile of {whole}, if that is cut into {list(tiles)} parts")


def window(sharding: Sharding, whole: Shape, local: Shape, device: int) -> tuple[slice, ...]:
    """Where in the whole array a device's tile lies."""
    numbers = _tile_numbers(sharding, whole, local, device + 1)[1][device]
    return tuple(slice(k * size, (k + 1) * size) for k, size in zip(numbers, local.dims, strict=True))


def cut(whole: Copies, sharding: Sharding, local: Shape) -> Copies:
    @cache
    def tile(x: Instruction, numbers: Dims) -> Instruction:
        ranges = tuple(Range(k * size, (k + 1) * size) for k, size in zip(numbers, local.dims, strict=True))
        return x if x.shape == local else b.make("slice", x, slice=ranges)

    _, held = _tile_numbers(sharding, whole[0].shape, local, len(whole))
    return tuple(map(tile, whole, held))


def assembled(local: Copies, sharding: Sharding, whole: Shape) -> Copies:
    """Each device sees the tiles of its own replica. Replicas may differ, if the program is wrong."""
    counts, held = _tile_numbers(sharding, whole, local[0].shape, len(local))
    if not whole.size:
        return (b.full(0, whole),) * len(local)
    holders: dict[Dims, list[int]] = {}
    for device in sorted(range(len(local)), key=sharding.mesh.position):
        holders.setdefault(held[device], []).append(device)

    @cache
    def array(tiles: Copies) -> Instruction:
        for axis, count in reversed(list(enumerate(counts))):
            tiles = tuple(joined(tiles[k : k + count], axis) for k in range(0, len(tiles), count))
        return tiles[0]

    replicas = zip(*(holders[numbers] for numbers in product(*map(range, counts))), strict=True)
    seen: dict[int, Instruction] = {}
    for replica in replicas:
        seen |= dict.fromkeys(replica, array(tuple(local[device] for device in replica)))
    return tuple(seen[device] for device in range(len(local)))
