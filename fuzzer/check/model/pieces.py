"""Cuts a piece out of a program, with the values that flowed into it as parameters."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from compiler.hlo import builder as b
from compiler.hlo.ir import Computation, Instruction, Module, post_order
from compiler.hlo.rewrite import map_computations, rewrite
from compiler.hlo.shape import flatten
from compiler.hlo.types import Array
from compiler.interpreter.context import Value
from fuzzer.check.model.source import names_source

_DEPTHS = (1, 2, 3, 4, 6, 9, 14, 24, 48, 128, 1 << 30)
_FREE = frozenset(("broadcast", "get-tuple-element", "tuple"))
_FOLDED_DEPTH = 6  # a value that so few ops compute from constants keeps them, since compilers fold it
_LITERAL_ELEMENTS = 16


def standalone(module: Module, entry: Computation) -> Module:
    """The module with another entry, which the compiler has not yet optimized."""
    changed = module.with_entry(entry)
    return replace(changed, annotations=tuple(p for p in changed.annotations if p[0] != "is_scheduled"))


def flattened(module: Module) -> Module:
    """With calls inlined, so that a value's history can be followed.

    Instructions keep their names, and one that has no source line takes its caller's.
    """

    def inlined(i: Instruction) -> Instruction | None:
        if i.opcode == "get-tuple-element" and i.operands[0].opcode == "tuple":
            part: Instruction = i.operands[0].operands[i.attrs["index"]]
            return part if part.name else None
        if i.opcode not in ("call", "fusion"):
            return None
        (callee,) = i.called()
        new = dict(zip(callee.parameters, i.operands, strict=True))
        for inner in callee.live:
            if inner not in new:
                copy = replace(inner, operands=tuple(new[operand] for operand in inner.operands))
                if not names_source(inner) and names_source(i):
                    kept = (pair for pair in inner.annotations if pair[0] != "metadata")
                    copy = replace(copy, annotations=(*kept, ("metadata", dict(i.annotations)["metadata"])))
                new[inner] = inlined(copy) or copy
        return new[callee.root]

    return map_computations(module, lambda computation: rewrite(computation, inlined))


@dataclass(frozen=True)
class Piece:
    module: Module
    arguments: Sequence[Array]


def _constant_depths(order: Sequence[Instruction]) -> dict[Instruction, int]:
    """For each value that depends on no parameter, how many ops lie between it and its constants."""
    depths: dict[Instruction, int] = {}
    for i in order:
        if i.opcode != "parameter" and all(operand in depths for operand in i.operands):
            depths[i] = max((depths[operand] for operand in i.operands), default=0) + (i.opcode not in _FREE)
    return depths


def _cone(roots: Sequence[Instruction], depth: int) -> dict[Instruction, bool]:
    """What lies within `depth` ops of the roots, operands first. False marks where it is cut off."""
    order = post_order(roots)
    folded = _constant_depths(order)
    left = dict.fromkeys(roots, depth)
    kept: dict[Instruction, bool] = {}
    for i in reversed(order):
        if i not in left:
            continue
        is_state = i.opcode == "get-tuple-element" and i.operands[0].opcode == "parameter"
        is_near = left[i] > 0 or not i.shape.is_array or i.opcode == "broadcast"
        is_folded = folded.get(i, _FOLDED_DEPTH + 1) <= _FOLDED_DEPTH
        kept[i] = i.opcode != "parameter" and not is_state and (is_near or is_folded)
        for operand in i.operands if kept[i] else ():
            left[operand] = max(left.get(operand, 0), left[i] - (i.opcode not in _FREE))
    return dict(reversed(kept.items()))


def _cut(
    module: Module,
    cone: Mapping[Instruction, bool],
    roots: Sequence[Instruction],
    values: Mapping[Instruction, Value],
    literals: bool,
) -> Piece:
    new: dict[Instruction, Instruction] = {}
    parameters: list[Instruction] = []
    arguments: list[Array] = []
    for i, is_kept in cone.items():
        if is_kept:
            new[i] = i.with_operands(new[operand] for operand in i.operands)
        elif literals and i.shape.is_array and i.shape.size <= _LITERAL_ELEMENTS:
            new[i] = b.constant(values[i][0, ...].copy())
        else:
            placed = tuple(pair for pair in i.annotations if pair[0] == "sharding")
            new[i] = replace(b.parameter(len(parameters), i.shape), name=i.name, annotations=placed)
            parameters.append(new[i])
            arguments += [x[0, ...] for x in flatten(values[i])]
    entry = Computation.of(module.entry.name, b.pack([new[root] for root in roots]), parameters)
    return Piece(standalone(module, entry), arguments)


def pieces(module: Module, root: Instruction, values: Mapping[Instruction, Value]) -> Iterator[Piece]:
    """Ever more of what leads up to `root`, and then of what lies beside and after it.

    `values` holds one execution of the computation that `root` is in.
    """
    last: dict[Instruction, bool] = {}
    for depth in _DEPTHS:
        if (cone := _cone([root], depth)) != last:
            yield _cut(module, cone, [root], values, literals=False)
        last = cone
    # The compiler may have known that a value is constant, as when it comes into a loop unchanged.
    near = _cone([root], _FOLDED_DEPTH)
    if any(not is_kept and i.shape.size <= _LITERAL_ELEMENTS for i, is_kept in near.items()):
        yield _cut(module, near, [root], values, literals=True)
    # Ops that share an operand may be fused, or share a buffer.
    for depth in (1, 3):
        cone = _cone([root], depth)
        shared = {i for i in cone if i.opcode not in ("constant", "broadcast")}
        others = [i for i in values if i not in cone and i.shape.is_array and shared.intersection(i.operands)]
        if others:
            yield _cut(module, _cone([root, *others], depth), [root, *others], values, literals=False)
