"""Reads and writes shardings in XLA's three notations.

GSPMD's    {devices=[2,1,2]<=[4] last_tile_dim_replicate}
named      {mesh['a'=2,'b'=2], [{'a'}, {}]}
Shardy's   #sdy.sharding<@mesh, [{"a"}, {}]>
"""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

from compiler.errors import InvalidHloError, LimitError, UnsupportedError
from compiler.hlo import limits
from compiler.hlo.replica_groups import read_devices
from compiler.hlo.shape import Dims
from compiler.hlo.spmd.sharding import (
    Axes,
    Axis,
    Mesh,
    Sharding,
    axes_of_sizes,
    finest_axes,
    parts_of,
    size_of,
)

_TILED = re.compile(
    r"devices=\[([\d,]+)\](?:<=\[([\d,]+)\](?:T\(([\d,]+)\))?|([\d,]+))"
    r"(?: ?(last_tile_dim_replicate)| ?last_tile_dims=\{([\w, ]*)\})?"
)
_NAMED = re.compile(r"mesh\[([^\]]*)\](?:, ?device_ids=\(((?:[^()]|\([^()]*\))*)\))?, ?(.*)")
_SHARDY_MESH = r"<\[([^\]]*)\](?:, ?device_ids=\[([\d, ]*)\])?>"
_SHARDY = re.compile(rf'<(?:@("[^"]*"|[\w.$]+)|mesh{_SHARDY_MESH}), ?((?:[^<>"]|"[^"]*")*)>')
_MESH_DEFINITION = re.compile(rf'("[^"]*"|[\w.$]+) ?= ?#sdy\.mesh{_SHARDY_MESH}')
_MESH_AXIS = re.compile(r'"([^"]*)" ?= ?(\d+)')
_AXIS = re.compile(r'"([^"]*)"(?::\((\d+)\)(\d+))?')
_BRACES = re.compile(r"\{([^{}]*)\}")
_MANUAL = re.compile(r", ?manual=\{([^{}]*)\}")
_METADATA = re.compile(r',? ?metadata=\{(?:[^{}"]|"(?:[^"\\]|\\.)*"|\{(?:[^{}"]|"(?:[^"\\]|\\.)*")*\})*\}')
_LEAF = re.compile(r"\{((?:[^{}]|\{[^{}]*\})*)\}")
_ON_FIRST_DEVICE = re.compile(r"maximal device=0|(?:single_device|maximal_mesh)\[device_id=0\]")


def _numbers(text: str) -> Dims:
    return tuple(int(number) for number in text.split(","))


def _mesh(sizes: Sequence[int], names: Sequence[str] = (), device_ids: Iterable[int] = ()) -> Mesh:
    if math.prod(sizes) > limits.DEVICES:
        raise LimitError(f"a sharding is past the limit of {limits.DEVICES:,} devices")
    ids, positions = tuple(map(int, device_ids)), tuple(range(math.prod(sizes)))
    if not positions or (ids and tuple(sorted(ids)) != positions):
        raise ValueError("it must list each device once")
    return Mesh(tuple(sizes), tuple(names), () if ids == positions else ids)


def _named_mesh(axes: str, device_ids: str | None) -> Mesh:
    sizes = {name: int(size) for name, size in _MESH_AXIS.findall(axes)}
    ids = read_devices(device_ids.replace(" ", "")) if device_ids else ()
    return _mesh(list(sizes.values()), list(sizes), ids)


def _grouped(axes: Axes, sizes: Dims) -> list[Axes] | None:
    """The axes, cut into runs of these sizes; None if a cut would fall where no axis divides."""
    pending, runs = [axis for axis in reversed(axes) if axis.size > 1], []
    for size in sizes:
        run: Axes = ()
        while (missing := size // size_of(run)) > 1:
            axis = pending.pop()
            taken = min(missing, axis.size)
            if missing % taken or axis.size % taken:
                return None
            run += (Axis(axis.stride * axis.size // taken, taken),)
            if taken < axis.size:
                pending.append(Axis(axis.stride, axis.size // taken))
        runs.append(run)
    return runs


def _read_tiled(match: re.Match[str]) -> Sharding:
    tiles, iota, order, listed, replicates, last = match.groups()
    sizes = _numbers(tiles)
    kinds = ["replicated"] if replicates else re.findall(r"\w+", last or "")
    if set(kinds) - {"replicated", "manual"}:
        raise UnsupportedError(f"unsupported sharding: last_tile_dims={{{last}}}")
    mesh, runs = _mesh(_numbers(iota) if iota else sizes), None
    if mesh.size != math.prod(sizes):
        raise ValueError("it must have one device for each tile")
    if iota:
        permutation = _numbers(order) if order else range(len(mesh.sizes))
        if sorted(permutation) != list(range(len(mesh.sizes))):
            raise ValueError("T(...) must be a permutation")
        runs = _grouped(tuple(mesh.axes[k] for k in permutation), sizes)
    if runs is None:
        mesh = _mesh(sizes, (), read_devices(listed or f"[{iota}]" + (f"T({order})" if order else "")))
        runs = [(axis,) if axis.size > 1 else () for axis in axes_of_sizes(sizes)]
    rank = len(sizes) - len(kinds)
    manual = runs[rank + kinds.index("manual")] if "manual" in kinds else ()
    return Sharding(mesh, tuple(runs[:rank]), manual, spelling=match[0])


def read_axes(text: str, mesh: Mesh) -> Axes:
    """`"x":(2)4` is a part of axis x: split x into the sizes [2, 4, the rest], and take the 4."""
    axes = []
    for name, before, size in _AXIS.findall(text):
        whole = mesh.axes[mesh.names.index(name)]
        rest, left_over = divmod(whole.size, int(before) * int(size)) if size else (1, 0)
        if left_over:
            raise ValueError(f"({before}){size} is no part of {name}")
        axes.append(Axis(whole.stride * rest, int(size or whole.size)))
    return tuple(axis for axis in axes if axis.size > 1)


def _read_on_mesh(mesh: Mesh, text: str) -> Sharding:
    if "unreduced" in _AXIS.sub("", text):
        raise UnsupportedError("unsupported sharding: unreduced axes")
    if text in ("replicated", "manual"):
        return Sharding(mesh, is_manual=text == "manual")
    if not text.startswith("["):
        raise ValueError("it must list the dimensions")
    dims = tuple(read_axes(each, mesh) for each in _BRACES.findall(text[: text.rindex("]")]))
    manual = read_axes(written[1], mesh) if (written := _MANUAL.search(text)) else ()
    used = [axis for axes in (*dims, manual) for axis in axes]
    finest = finest_axes(used, mesh.size)
    if finest is None or size_of(used) != size_of({p for axis in used for p in parts_of(axis, finest)}):
        raise ValueError("it uses an axis twice")
    return Sharding(mesh, dims, manual, spelling=_MANUAL.sub("", text))


def _read_leaf(text: str) -> Sharding:
    if text in ("replicated", "manual", "unknown") or _ON_FIRST_DEVICE.fullmatch(text):
        return Sharding(is_manual=text == "manual", spelling=text)
    if tiled := _TILED.fullmatch(text):
        return _read_tiled(tiled)
    if named := _NAMED.fullmatch(text.replace("'", '"')):
        return _read_on_mesh(_named_mesh(named[1], named[2]), named[3])
    raise UnsupportedError(f"unsupported sharding: {{{text[:80]}}}")


def _invalid(text: str, error: Exception) -> InvalidHloError:
    return InvalidHloError(f"the sharding {text[:120]} is malformed: {error}")


@lru_cache(maxsize=1024)
def read_hlo(text: str) -> tuple[Sharding, ...]:
    """The value of a `sharding=` attribute: one sharding, or one for each array in a tuple."""
    inside = " ".join(_METADATA.sub("", text).split())[1:-1].strip()
    leaves = _LEAF.findall(inside) if inside.startswith("{") or not inside else [inside]
    try:
        return tuple(_read_leaf(leaf.strip()) for leaf in leaves)
    except (ValueError, IndexError, ZeroDivisionError) as error:
        raise _invalid(text, error) from None


def read_meshes(text: str) -> dict[str, Mesh]:
    """From Shardy's `{NAME = #sdy.mesh<...>, ...}`. A mesh of no axes, for one device, counts as empty."""
    try:
        return {
            name: _named_mesh(axes, ids if axes else None)
            for name, axes, ids in _MESH_DEFINITION.findall(text)
        }
    except ValueError as error:
        raise _invalid(text, error) from None


def read_shardy(text: str, meshes: Mapping[str, Mesh]) -> tuple[Sharding, ...]:
    """From `#sdy.sharding<...>` or `#sdy.sharding_per_value<[...]>`."""
    try:
        return tuple(
            _read_on_mesh(meshes[name] if name else _named_mesh(axes, ids), rest)
            for name, axes, ids, rest in _SHARDY.findall(text)
        )
    except (ValueError, KeyError, ZeroDivisionError) as error:
        raise _invalid(text, error) from None


def _joined(numbers: Iterable[int]) -> str:
    return ",".join(map(str, numbers))


def write_gspmd(sharding: Sharding) -> str:
    """In the compact form wherever the devices are in order, since the partitioner treats that apart."""
    mesh, split = sharding.mesh, [axis for axes in sharding.dims for axis in axes]
    if sharding.spelling and not mesh.names and not sharding.spelling.startswith("["):
        return f"{{{sharding.spelling}}}"
    if sharding.is_manual or size_of(sharding.manual) == mesh.size > 1:
        return "{manual}"
    if not split and not sharding.manual:
        return "{replicated}"
    finest = finest_axes([*split, *sharding.manual], mesh.size)
    assert finest is not None
    order = [part for axis in (*split, *sharding.manual) for part in parts_of(axis, finest)]
    last = {"manual": size_of(sharding.manual), "replicated": mesh.size // size_of(order)}
    last = {kind: size for kind, size in last.items() if size > 1}
    order += [axis for axis in finest if axis not in order]
    if mesh.device_ids:
        devices = _joined(mesh.groups(tuple(order))[0])
    elif tuple(order) == finest:
        devices = f"<=[{mesh.size}]"
    else:
        devices = f"<=[{_joined(axis.size for axis in finest)}]T({_joined(map(finest.index, order))})"
    ending = {(): "", ("replicated",): " last_tile_dim_replicate"}.get(
        tuple(last), f" last_tile_dims={{{', '.join(last)}}}"
    )
    return f"{{devices=[{_joined([*sharding.tiles, *last.values()])}]{devices}{ending}}}"


def _axis_names(axes: Axes, mesh: Mesh) -> Iterator[str]:
    for axis in axes:
        for name, whole in zip(mesh.names, mesh.axes, strict=True):
            top = whole.stride * whole.size
            low, high = max(axis.stride, whole.stride), min(axis.stride * axis.size, top)
            if low < high:
                yield f'"{name}"' if high // low == whole.size else f'"{name}":({top // high}){high // low}'


def _dimensions(sharding: Sharding, rank: int, left_open: Collection[int] = ()) -> str:
    if sharding.spelling.startswith("["):
        return sharding.spelling
    dims = (
        [*_axis_names(axes, sharding.mesh), *"?" * (k in left_open)]
        for k, axes in enumerate(sharding.dims or [()] * rank)
    )
    return "[" + ", ".join("{" + ", ".join(names) + "}" for names in dims) + "]"


def open_dims(sharding: Sharding) -> list[int]:
    """The dimensions that the partitioner may split further."""
    written = _BRACES.findall(sharding.spelling.rpartition("]")[0]) if sharding.mesh.names else []
    return [k for k, axes in enumerate(written) if "?" in _AXIS.sub("", axes)]


def with_open_dims(sharding: Sharding, dims: Collection[int]) -> Sharding:
    closed = replace(sharding, spelling="")
    return replace(closed, spelling=_dimensions(closed, len(closed.dims), dims)) if dims else closed


def _mesh_axes(mesh: Mesh) -> str:
    return ",".join(f'"{name}"={size}' for name, size in zip(mesh.names, mesh.sizes, strict=True))


def write_named(sharding: Sharding, rank: int) -> str:
    """The mesh must have named axes."""
    mesh = sharding.mesh
    parts = [f"mesh[{_mesh_axes(mesh)}]"]
    if mesh.device_ids:
        parts.append(f"device_ids=({_joined(mesh.device_ids)})")
    parts.append("manual" if sharding.is_manual else _dimensions(sharding, rank))
    if sharding.manual:
        parts.append(f"manual={{{', '.join(_axis_names(sharding.manual, mesh))}}}")
    return f"{{{', '.join(parts)}}}".replace('"', "'")


def write_shardy(sharding: Sharding, rank: int) -> str:
    """With the mesh written in place, and without the leading `#sdy.sharding`."""
    mesh = sharding.mesh
    ids = f", device_ids=[{_joined(mesh.device_ids)}]" if mesh.device_ids else ""
    return f"<mesh<[{_mesh_axes(mesh)}]{ids}>, {_dimensions(sharding, rank)}>"


def write_tuple(leaves: Iterable[str]) -> str:
    return f"{{{', '.join(leaves)}}}"
