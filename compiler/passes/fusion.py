"""Puts producers into their consumers' loops, so that their results never reach memory."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace

from compiler.hlo import builder as b
from compiler.hlo.ir import Computation, Instruction, Module
from compiler.hlo.ops import OPS, Family
from compiler.passes.blocks import map_blocks

_LARGEST = 64  # instructions in one fusion, which bounds the emitter's recursion
_COPIES = 4  # places at which one loop iteration may compute the same instruction
_SMALL = 256  # recomputing arrays up to this size costs less than another loop does to compile
_ONCE_PER_ELEMENT = frozenset(("reshape", "transpose", "reverse", "slice", "reduce", "dynamic-slice"))
_LOOPING = frozenset(("reduce", "reduce-window", "dot", "convolution"))
_UNFUSED = frozenset(("dynamic-update-slice", "scatter", "select-and-scatter", "sort", "parameter"))


@dataclass(eq=False)
class _Group:
    roots: list[Instruction]
    members: set[Instruction] = field(default_factory=set)


def _fusible(i: Instruction) -> bool:
    wide = i.opcode == "concatenate" and (len(i.operands) > 8 or i.shape.size > 16 * _SMALL)
    return OPS[i.opcode].family is not Family.CONTROL and i.opcode not in _UNFUSED and not wide


def _is_free(i: Instruction) -> bool:
    """Cheaper to repeat in every consumer than to load."""
    if i.opcode == "broadcast":
        return i.shape.size > 0
    return i.opcode == "iota" or (i.opcode == "constant" and i.shape.is_array)


def _groups(computation: Computation, merge_outputs: bool) -> list[_Group]:
    """Consumers come first, and pull in each producer that only their own group uses."""
    groups: list[_Group] = []
    by_dims: dict[tuple[int, ...], _Group] = {}
    # For each instruction, the groups that use it, at which indices, and whether any is repeated.
    uses: dict[Instruction, dict[_Group | None, set[tuple[Hashable, bool]]]] = {
        computation.root: {None: set()}
    }
    for i in reversed(computation.live):
        if not _fusible(i):
            for operand in i.operands:
                uses.setdefault(operand, {})[None] = set()
            continue
        homes = {g: places for g, places in uses[i].items() if g and _absorbs(g, i, places, len(uses[i]))}
        if len(homes) < len(uses[i]) and i.opcode != "constant":
            # Nothing waits for an output that only the final tuple uses, so it can join any loop.
            last = computation.users[i] == [computation.root] and computation.root.opcode == "tuple"
            shares = merge_outputs and last and i.shape.is_array
            group = by_dims.get(i.dims) if shares else None
            if group is None or len(group.members) >= _LARGEST:
                groups.append(group := _Group([]))
                by_dims.update({i.dims: group} if shares else {})
            group.roots.append(i)
            homes.setdefault(group, set()).add((group, False))
        for group, places in homes.items():
            group.members.add(i)
            for number, operand in enumerate(i.operands):
                uses.setdefault(operand, {}).setdefault(group, set()).update(
                    _place(i, number, *place) for place in places
                )
    return groups


def _place(i: Instruction, number: int, place: Hashable, repeated: bool) -> tuple[Hashable, bool]:
    operand = i.operands[number]
    if OPS[i.opcode].family is Family.ELEMENTWISE and operand.dims == i.dims:
        return place, repeated
    once = i.opcode in _ONCE_PER_ELEMENT and number == 0
    return (place, i, number), repeated or not once


def _absorbs(group: _Group, i: Instruction, places: set[tuple[Hashable, bool]], users: int) -> bool:
    if _is_free(i):
        return i.opcode != "broadcast" or len(group.members) < 2 * _LARGEST
    if users > 1 or len(group.members) >= _LARGEST or len(places) > _COPIES or not i.shape.is_array:
        return False
    if len(places) > 1 or any(repeated for _, repeated in places):
        moves = OPS[i.opcode].family is Family.MOVEMENT
        cheap = not OPS[i.opcode].library and i.opcode not in _LOOPING
        return moves or (cheap and group.roots[0].shape.size <= _SMALL and i.shape.size <= _SMALL)
    return True


def _fuse(computation: Computation, merge_outputs: bool) -> Computation:
    groups = [g for g in _groups(computation, merge_outputs) if len(g.members) > 1]
    if not groups:
        return computation
    order = {i: position for position, i in enumerate(computation.live)}
    ending = {group.roots[0]: group for group in groups}  # the first root is the last in order
    new: dict[Instruction, Instruction] = {}
    for i in computation.live:
        new[i] = i.with_operands(new[operand] for operand in i.operands)
        if group := ending.get(i):
            inner: dict[Instruction, Instruction] = {}
            inputs: list[Instruction] = []
            for member in sorted(group.members, key=order.__getitem__):
                for operand in member.operands:
                    if operand not in inner:
                        inner[operand] = b.parameter(len(inputs), operand.shape)
                        inputs.append(new[operand])
                inner[member] = member.with_operands(inner[operand] for operand in member.operands)
            body = Computation.of("fused", b.pack([inner[root] for root in group.roots]))
            fusion = Instruction("fusion", body.root.shape, tuple(inputs), {"kind": "kLoop", "calls": body})
            results = b.elements(fusion) if len(group.roots) > 1 else [fusion]
            new.update({r: replace(x, name=r.name) for r, x in zip(group.roots, results, strict=True)})
    kept = [new.get(p, p) for p in computation.parameters]
    return Computation.of(computation.name, new[computation.root], kept)


def run(module: Module, merge_outputs: bool = False) -> Module:
    """With `merge_outputs`, results of the same dimensions share one loop."""
    return map_blocks(module, lambda computation: _fuse(computation, merge_outputs))
