"""Cuts the user's own HLO into pieces small enough for a hunt to mutate and splice."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from random import Random

from compiler.errors import UserError
from compiler.hlo import builder as b
from compiler.hlo import pasted
from compiler.hlo.ir import Computation, Instruction, Module, post_order
from compiler.hlo.ops import OPS, Family
from compiler.hlo.printer import print_module
from compiler.hlo.rewrite import rewrite_module
from compiler.hlo.shape import Shape
from compiler.hlo.verifier import require_runnable, verify
from fuzzer.case import forms
from fuzzer.check.model.pieces import flattened
from fuzzer.generate.reshaping import capping
from fuzzer.targets.stablehlo.converter import converter_for

_SUFFIXES = (".hlo", ".txt", ".log")
_STABLEHLO_SUFFIXES = (".mlir", ".mlirbc")
_PIECES = 200  # from one module
_CALLED = 30  # instructions in what an instruction of a piece may call
_OPERANDS = 12
_TUPLES = 3  # in a row
_ELEMENTS = 1 << 16  # in an array; a piece keeps its own sizes up to this
_FEW_ELEMENTS = 1024  # in a constant, and in an array of a piece that is to be mutated freely
# On each dimension. The first under which a piece is small enough is taken.
_CAPS = (1 << 30, 1024, 256, 128, 64, 32, 16, 8, 4, 2)
_IN_A_BATCH = 24


def _can_take(i: Instruction) -> bool:
    """A bitcast's meaning rests on layouts, which pieces do not keep."""
    called = [
        x for callee in i.called() for c in (callee, *callee.callees) for x in c.instructions[: _CALLED + 1]
    ]
    if i.opcode == "constant":
        return i.shape.is_array and i.shape.size <= _FEW_ELEMENTS and i.attrs["literal"] is not None
    foreign = any(x.opcode == "bitcast" or OPS[x.opcode].family is Family.OPAQUE for x in (i, *called))
    return not foreign and i.opcode != "parameter" and len(called) <= _CALLED


def _is_whole(i: Instruction, depth: int = _TUPLES) -> bool:
    """A piece can be cut only at arrays, so any tuple that `i` uses must come with it."""
    fits = depth >= 0 and len(i.operands) <= _OPERANDS and _can_take(i)
    return fits and all(x.shape.is_array or _is_whole(x, depth - 1) for x in i.operands)


def _around(root: Instruction, count: int, rng: Random) -> Module:
    """`root` with about `count` of the instructions that lead to it. The rest become parameters."""
    taken: set[Instruction] = set()
    frontier = [root]
    while frontier:
        i = frontier.pop(rng.randrange(len(frontier)))
        needed = not i.shape.is_array or i.opcode == "constant"
        if i not in taken and (needed or len(taken) < count) and _is_whole(i):
            taken.add(i)
            frontier += i.operands
    new: dict[Instruction, Instruction] = {}

    def copy(i: Instruction) -> Instruction:
        if i not in new and i in taken:
            new[i] = i.with_operands(map(copy, i.operands))
        elif i not in new:
            new[i] = b.parameter(len(new.keys() - taken), i.shape)
        return new[i]

    top = copy(root)
    return Module("piece", Computation("main", tuple(post_order([top])), top))


def _bare(i: Instruction) -> Instruction:
    return replace(i, annotations=(), shape=Shape(i.type, i.dims) if i.shape.is_array else i.shape)


def _small(piece: Module, elements: int = _ELEMENTS) -> Module | None:
    piece = rewrite_module(piece, _bare)
    for cap in _CAPS:
        with suppress(UserError, LookupError, ValueError):  # the graph cannot follow the change
            smaller = capping(cap).module(piece)
            if all(leaf.size <= elements for i in smaller.all_instructions() for leaf in i.shape.leaves()):
                verify(smaller)
                require_runnable(smaller)
                return smaller
    return None


def shrunk(pieces: Sequence[Module]) -> list[Module]:
    """For a hunt that widens them with other ops and types, which real sizes would slow down."""
    return [_small(piece, _FEW_ELEMENTS) or piece for piece in pieces]


def _modules(path: Path) -> Iterator[Module]:
    if path.suffix.lower() in _STABLEHLO_SUFFIXES:
        yield forms.read_file(path, None, converter_for(None)).module
    else:
        yield from (excerpt.parse() for excerpt in pasted.find_modules(pasted.read_text(path), str(path)))


def _pieces(module: Module) -> Iterator[str]:
    rng, module = Random(module.instruction_count), flattened(module)
    roots = [i for i in module.all_instructions() if i.operands and i.shape.is_array]
    roots = [i for i in roots if any(x.dims for x in i.operands)] or roots
    for root in rng.sample(roots, min(len(roots), _PIECES)):
        piece = _small(_around(root, rng.randint(2, 10), rng)) if _is_whole(root) else None
        if piece and piece.argument_shapes:
            yield print_module(piece)


def read_corpus(folder: Path, warn: Callable[[str], None]) -> list[str]:
    """The pieces, as text. A file that cannot be read is passed over, with a warning."""
    if not folder.is_dir():
        raise UserError(f"the corpus {folder} is not a folder")
    found: dict[str, None] = {}
    suffixes = _SUFFIXES + _STABLEHLO_SUFFIXES
    paths = (path for path in folder.rglob("*") if path.suffix.lower() in suffixes)
    for path in sorted(filter(Path.is_file, paths)):
        try:
            for module in _modules(path):
                found.update(dict.fromkeys(_pieces(module)))
        except UserError as error:
            warn(f"passed over {error}")
    if not found:
        raise UserError(f"no {', '.join(suffixes)} file under {folder} holds HLO that a hunt can use")
    return list(found)


def pieces_for(corpus: Sequence[str], seed: int, first: int) -> list[str]:
    """For the batch that starts at program `first`."""
    return Random(f"corpus {seed} {first}").sample(corpus, min(len(corpus), _IN_A_BATCH))
