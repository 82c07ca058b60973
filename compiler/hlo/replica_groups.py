"""Which devices take part in a collective together, in each of the forms that XLA writes."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise

import numpy as np

from compiler.hlo import limits
from compiler.hlo.attributes import INT_LISTS, Codec
from compiler.hlo.shape import Dims, other_axes, pick
from compiler.hlo.types import Array

_IOTA = re.compile(r"\[([\d,]+)\](?:T\(([\d,]+)\))?")
_MESH = re.compile(r"mesh\[([^\]]*)\](?:,device_ids=\((.*)\))?\{([^{}]*)\}")
_ONE_DEVICE = re.compile(r"(?:single_device|maximal_mesh)\[device_id=(\d+)\]\{\}")
_MESH_AXIS = re.compile(r"""['"]([^'"]*)['"]=(\d+)""")
_AXIS_PART = re.compile(r"""['"]([^'"]*)['"](?::\((\d+)\)(\d+))?""")


@dataclass(frozen=True)
class ReplicaGroups:
    """No groups at all stand for one group of every device."""

    groups: tuple[Dims, ...] = ()
    text: str = field(default="{}", compare=False)  # as it was written

    @staticmethod
    def listed(groups: Iterable[Iterable[int]]) -> "ReplicaGroups":
        """In the form that every release reads."""
        lists = tuple(tuple(map(int, group)) for group in groups)
        return ReplicaGroups(lists, INT_LISTS.write(lists))


def _numbers(text: str) -> list[int]:
    return [int(number) for number in text.split(",")]


def _counted(dims: Iterable[int]) -> Array:
    dims = tuple(dims)
    if not 0 < math.prod(dims) <= limits.DEVICES:
        raise ValueError
    return np.arange(math.prod(dims)).reshape(dims)


def read_devices(text: str) -> Array:
    """A flat array from `0,2,1,3`, or from a count that is reshaped and transposed: `[2,2]T(1,0)`."""
    if iota := _IOTA.fullmatch(text):
        devices = _counted(_numbers(iota[1]))
        return (devices.transpose(_numbers(iota[2])) if iota[2] else devices).ravel()
    return np.array(_numbers(text), np.int64)


def _mesh_groups(mesh: str, devices: str | None, along: str) -> Array:
    """A group is the devices that differ only along the named axes.

    `'x':(2)4` names a part of axis x: split x into sizes [2, 4, the rest], and take the 4.
    """
    axes = {name: int(size) for name, size in _MESH_AXIS.findall(mesh)}
    spans = []
    for name, before, size in _AXIS_PART.findall(along):
        name = name if name in axes else list(axes)[int(name)]
        spans.append((name, int(before), int(before) * int(size)) if size else (name, 1, axes[name]))
    parts = [
        (name, start, end)
        for name, size in axes.items()
        for start, end in pairwise(sorted({1, size, *(n for s in spans if s[0] == name for n in s[1:])}))
    ]
    sizes = tuple(end // start for _, start, end in parts)
    within = [parts.index(span) for span in spans if span[1] < span[2]]
    ids = read_devices(devices) if devices else _counted(axes.values())
    grouped = ids.reshape(sizes).transpose(*other_axes(len(sizes), within), *within)
    return grouped.reshape(-1, math.prod(pick(sizes, within)))


@lru_cache(maxsize=256)
def _read(text: str) -> ReplicaGroups:
    compact = "".join(text.split())
    groups: Iterable[Iterable[int]]
    try:
        if mesh := _MESH.fullmatch(compact):
            groups = _mesh_groups(*mesh.groups())
        elif device := _ONE_DEVICE.fullmatch(compact):
            groups = [[int(device[1])]]
        elif compact.startswith("["):
            sizes, devices = compact.split("<=")
            count, size = _numbers(sizes.strip("[]"))
            groups = read_devices(devices).reshape(count, size)
        else:
            groups = INT_LISTS.read(compact)
    except (IndexError, OverflowError, ZeroDivisionError):
        raise ValueError from None
    return ReplicaGroups(ReplicaGroups.listed(groups).groups, text)


REPLICA_GROUPS = Codec(
    "groups such as {{0,1},{2,3}}, [2,2]<=[4] or mesh['x'=2,'y'=2] {'y'}", _read, lambda value: value.text
)
