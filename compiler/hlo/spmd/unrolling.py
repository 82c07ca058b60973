"""Gives a program for several devices its meaning, as an ordinary program that does every device's work.

Each instruction becomes one copy for each device, and a collective becomes ordinary ops on the copies of
its operands. Devices that do the same to the same operands share one copy. So the work outside manual
regions stays as it was, and sharing a copy proves that two devices hold the same value.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial, reduce
from operator import floordiv, mod

from compiler.errors import InvalidHloError, LimitError, UnsupportedError
from compiler.hlo import builder as b
from compiler.hlo import limits
from compiler.hlo.ir import Computation, Instruction, Module
from compiler.hlo.ops.control import branches
from compiler.hlo.ops.spmd import TO_LOCAL, is_collective, is_sharding_marker, spans_devices, target_of
from compiler.hlo.rewrite import inline
from compiler.hlo.shape import Shape
from compiler.hlo.spmd import collectives, devices, tiles
from compiler.hlo.spmd.collectives import Copies
from compiler.hlo.types import PRED, U32

_FOLDED = {"divide": floordiv, "remainder": mod}  # with these, JAX gets a coordinate from a partition id
Sharing = tuple[int, ...]  # for each device, the first device that has the same value


def _sharing(copies: Sequence[object]) -> Sharing:
    first: dict[object, int] = {}
    return tuple(first.setdefault(copy, device) for device, copy in enumerate(copies))


def _is_shared(copies: Copies) -> bool:
    return len(set(copies)) == 1


def _small_number(i: Instruction) -> int | None:
    is_known = i.opcode == "constant" and i.shape == Shape(U32) and i.attrs["literal"] is not None
    return int(i.attrs["literal"]) if is_known else None


def involves_devices(computation: Computation) -> bool:
    reached = (*computation.callees, computation)
    return any(spans_devices(i) for each in reached for i in each.instructions)


def _chosen(condition: Instruction, x: Instruction, y: Instruction) -> Instruction:
    if x is y or not x.shape.is_array:
        return x
    return b.make("select", b.broadcast(condition, x.dims), x, y)


class Unrolling:
    def __init__(self, module: Module) -> None:
        self.devices, self._meshes = devices.device_count(module), devices.meshes_of(module)
        self._entry = collectives.between_partitions(module).entry
        self._work = 0
        # These make each instruction once, which is how devices come to share it.
        self._copy, self._element, self._chosen = cache(self._new_copy), cache(b.element), cache(_chosen)
        self._tuple, self._number = cache(partial(b.make, "tuple")), cache(lambda n: b.scalar(n, U32))
        self._involves_devices = cache(involves_devices)

    def results(self, arguments: Sequence[Copies]) -> list[Copies]:
        """From the arrays of the entry's arguments to those of its result."""
        leaves = iter(arguments)
        nested = [self._nest(parameter.shape, leaves) for parameter in self._entry.parameters]
        return self._leaves(self._call(self._entry, nested))

    def _part(self, x: Instruction, index: int) -> Instruction:
        return x.operands[index] if x.opcode == "tuple" else self._element(x, index)

    def _leaves(self, copies: Copies) -> list[Copies]:
        if not copies[0].shape.is_tuple:
            return [copies]
        parts = (tuple(self._part(x, k) for x in copies) for k in range(len(copies[0].shape.elements)))
        return [leaf for part in parts for leaf in self._leaves(part)]

    def _nest(self, shape: Shape, leaves: Iterator[Copies]) -> Copies:
        if not shape.is_tuple:
            return next(leaves)
        parts = [self._nest(element, leaves) for element in shape.elements]
        return tuple(self._tuple(*(part[device] for part in parts)) for device in range(self.devices))

    def _new_copy(self, i: Instruction, operands: Copies) -> Instruction:
        if i.opcode == "get-tuple-element":
            return self._part(operands[0], i.attrs["index"])
        if is_sharding_marker(i):
            return operands[0]
        if i.opcode in _FOLDED:
            x, y = map(_small_number, operands)
            if x is not None and y:
                return self._number(_FOLDED[i.opcode](x, y))
        if i.opcode == "bitcast":  # its meaning rests on the layout that its operand had
            operands = (Instruction("copy", i.operands[0].shape, operands, {}),)
        return Instruction(i.opcode, i.shape, operands, i.attrs, i.name, i.annotations)

    def _call(self, computation: Computation, arguments: Sequence[Copies]) -> Copies:
        self._work += self.devices * len(computation.live)
        if self._work > limits.INLINED_INSTRUCTIONS:
            raise LimitError(
                f"on {self.devices} devices, the program is past the limit of "
                f"{limits.INLINED_INSTRUCTIONS:,} instructions in all"
            )
        values = dict(zip(computation.parameters, arguments, strict=True))
        for i in computation.live:
            if i not in values:
                values[i] = self._evaluate(i, [values[operand] for operand in i.operands])
        return values[computation.root]

    def _evaluate(self, i: Instruction, operands: Sequence[Copies]) -> Copies:
        if i.opcode == "partition-id":
            return tuple(map(self._number, range(self.devices)))
        if spans_devices(i):
            results = self._across_devices(i, operands)
            if [copies[0].shape for copies in results] != i.shape.leaves():
                raise InvalidHloError(f"{i.opcode}: on {self.devices} devices, its result is not {i.shape}")
            return self._nest(i.shape, iter(results))
        is_across = any(map(self._involves_devices, i.called()))
        if is_across or not all(map(_is_shared, operands)):
            if i.opcode in ("call", "fusion"):
                return self._call(i.called()[0], operands)
            if i.opcode == "while":
                return self._while(i, operands[0])
        if is_across:
            if i.opcode == "conditional":
                return self._conditional(i, *operands)
            raise UnsupportedError(f"unsupported op: a collective inside {i.opcode}")
        return tuple(self._copy(i, tuple(x[device] for x in operands)) for device in range(self.devices))

    def _across_devices(self, i: Instruction, operands: Sequence[Copies]) -> list[Copies]:
        if is_collective(i):
            return collectives.results(i, operands)
        move = tiles.cut if target_of(i) in TO_LOCAL else tiles.assembled
        return list(map(move, operands, devices.boundary_shardings(i, self._meshes), i.shape.leaves()))

    def _conditional(self, i: Instruction, selector: Copies, *operands: Copies) -> Copies:
        """Every branch runs, and each device picks its own. Devices may take different ones."""
        *others, chosen = (
            self._leaves(self._call(branch, [x])) for branch, x in zip(branches(i), operands, strict=True)
        )
        for number, leaves in enumerate(others):
            tests = {
                x: x if x.type is PRED else b.compare("EQ", x, b.scalar(number, x.type)) for x in selector
            }
            taken = [tests[x] for x in selector]
            chosen = [tuple(map(self._chosen, taken, x, y)) for x, y in zip(leaves, chosen, strict=True)]
        return self._nest(i.shape, iter(chosen))

    def _while(self, i: Instruction, state: Copies) -> Copies:
        """One loop carries every device's state, until the last device has finished.

        Devices that start with the same value are assumed to keep the same. If a trip through the body
        shows otherwise, the loop is built again with a copy for each.
        """
        start = self._leaves(state)
        sharing = [_sharing(copies) for copies in start]

        def packed(leaves: Sequence[Copies]) -> Instruction:
            pairs = zip(leaves, sharing, strict=True)
            return b.make("tuple", *(copies[d] for copies, firsts in pairs for d in dict.fromkeys(firsts)))

        def unpacked(carried: Instruction) -> list[Copies]:
            parts, leaves = iter(b.elements(carried)), []
            for firsts in sharing:
                held = {device: next(parts) for device in dict.fromkeys(firsts)}
                leaves.append(tuple(held[device] for device in firsts))
            return leaves

        while True:
            parameter = b.parameter(0, packed(start).shape)
            before = unpacked(parameter)
            arguments = [self._nest(i.shape, iter(before))]
            going = self._call(i.attrs["condition"], arguments)
            after = self._leaves(self._call(i.attrs["body"], arguments))
            if not _is_shared(going):
                after = [tuple(map(self._chosen, going, x, y)) for x, y in zip(after, before, strict=True)]
            kept = [_sharing(list(zip(x, y, strict=True))) for x, y in zip(before, after, strict=True)]
            if kept == sharing:
                break
            sharing = kept

        def computation(name: str, root: Instruction) -> Computation:
            """With instructions of its own, since the condition, the body and the caller share some."""
            shared = Computation.of(name, root, [parameter])
            return b.computation(name, [parameter.shape], lambda carried: inline(shared, [carried]))

        any_going = reduce(partial(b.make, "or"), dict.fromkeys(going))
        condition, body = computation("condition", any_going), computation("body", packed(after))
        loop = b.make("while", packed(start), condition=condition, body=body)
        return self._nest(i.shape, iter(unpacked(loop)))


@lru_cache(maxsize=16)
def on_one_device(module: Module) -> Module:
    """The same results without manual regions or collectives. A module that has none is given back."""
    if not involves_devices(module.entry):
        return module
    unrolling = Unrolling(module)
    parameters = [replace(parameter, annotations=()) for parameter in module.entry.parameters]
    results = unrolling.results([(x,) * unrolling.devices for p in parameters for x in b.leaves(p)])
    if not all(map(_is_shared, results)):
        raise UnsupportedError(
            "the devices may hold different values for a result that is said to be replicated, "
            "so the program has no one meaning"
        )
    root = b.nested(module.entry.root.shape, (copies[0] for copies in results))
    return Module(module.name, Computation.of(module.entry.name, root, parameters), (), module.stack_frames)
