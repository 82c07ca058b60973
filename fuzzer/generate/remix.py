"""Programs made of pieces of the user's own, with no op, type or size that those do not have."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from random import Random

from compiler.hlo import builder as b
from compiler.hlo.ir import Computation, Instruction, Module, post_order
from compiler.hlo.ops import OPS, Family
from compiler.hlo.rewrite import rewrite
from compiler.hlo.shape import Shape
from compiler.hlo.types import ElementType
from fuzzer.generate.inputs import choose_inputs
from fuzzer.generate.policy import Scope
from fuzzer.generate.program import Program
from fuzzer.oracle.judge import expect

_FEED = 0.4  # the chance that a parameter takes another piece's result, if one has its shape
_SHARE = 0.15  # or the value of an earlier parameter or instruction
_SPLAT = 0.1  # or a constant of the corpus
_SWAP = 0.1  # the chance that an elementwise op gives way to another of the corpus
_EXPOSE = 0.3  # the chance that a value on the way is a result too
_MOST_PIECES = 3
_INPUTS = 8
_STEPS = 3000


def _signature(i: Instruction) -> tuple[ElementType, ...]:
    return i.type, *(operand.type for operand in i.operands)


def _is_swappable(i: Instruction) -> bool:
    same_dims = all(operand.dims == i.dims for operand in i.operands)
    return OPS[i.opcode].family is Family.ELEMENTWISE and same_dims


class _Remix:
    def __init__(self, rng: Random, pieces: Sequence[Module]) -> None:
        self._rng, self._left = rng, _MOST_PIECES
        self.values: list[Instruction] = []
        self._giving: dict[Shape, list[Module]] = defaultdict(list)
        self._alike: dict[tuple[ElementType, ...], list[Instruction]] = defaultdict(list)
        self._scalars: dict[ElementType, list[Instruction]] = defaultdict(list)
        for piece in pieces:
            self._giving[piece.entry.root.shape].append(piece)
            for i in piece.entry.live:
                if _is_swappable(i):
                    self._alike[_signature(i)].append(i)
                elif i.opcode == "constant" and not i.dims:
                    self._scalars[i.type].append(i)

    def _source(self, shape: Shape) -> Instruction:
        rng, earlier = self._rng, [x for x in self.values if x.shape == shape]
        if self._left and self._giving[shape] and rng.random() < _FEED:
            return self.copy(rng.choice(self._giving[shape]))
        if earlier and rng.random() < _SHARE:
            return rng.choice(earlier)
        if self.values and self._scalars[shape.type] and rng.random() < _SPLAT:
            return b.broadcast(rng.choice(self._scalars[shape.type]), shape.dims)
        return b.parameter(-1, shape)

    def copy(self, piece: Module) -> Instruction:
        self._left -= 1
        new: dict[Instruction, Instruction] = {}
        for i in piece.entry.live:
            if i.opcode == "parameter":
                new[i] = self._source(i.shape)
            else:
                is_swapped = _is_swappable(i) and self._rng.random() < _SWAP
                op = self._rng.choice(self._alike[_signature(i)]) if is_swapped else i
                new[i] = replace(op, shape=i.shape, operands=tuple(new[x] for x in i.operands))
            self.values.append(new[i])
        return new[piece.entry.root]


def remix(seed: int, scope: Scope, pieces: Sequence[Module]) -> Program:
    """Up to three pieces, joined where their shapes meet."""
    rng = Random(seed)
    mix = _Remix(rng, pieces)
    results = [mix.copy(rng.choice(pieces))]
    inner = [x for x in mix.values if x.operands and x.shape.is_array and x not in results]
    if inner and rng.random() < _EXPOSE:
        results.append(rng.choice(inner))
    order = post_order([root := b.pack(results)])
    numbers = {x: k for k, x in enumerate(x for x in order if x.opcode == "parameter")}
    entry = rewrite(
        Computation("main", tuple(order), root),
        lambda x: x.with_attrs(number=numbers[x]) if x in numbers else None,
    )
    module = Module(f"seed_{abs(seed)}", entry)
    return Program(module, expect(module, choose_inputs(module, abs(seed), _INPUTS), scope.freedoms, _STEPS))
