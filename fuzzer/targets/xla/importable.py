"""Rewrites a module into one that XLA's import through StableHLO takes, and passes on whole."""

import re
from collections.abc import Callable
from dataclasses import replace

from compiler.hlo import builder as b
from compiler.hlo.ir import Computation, Instruction, Module
from compiler.hlo.ops import OPS, Family
from compiler.hlo.ops.spmd import CONSTRAINT
from compiler.hlo.rewrite import inline, map_computations, rewrite_module
from compiler.hlo.shape import Shape, tuple_shape
from compiler.hlo.spmd import regions
from compiler.passes import op_expander

# Only XLA's own passes may make these, so they are spelt out before a program goes in.
INTERNAL_OPS = ("bitcast", "fusion")
_MEANINGFUL = ("algorithm", "operand_precision", "result_accuracy", "sharding")
_PREDECESSORS = "control-predecessors"


def has_flat_signature(module: Module) -> bool:
    shapes = (*(parameter.shape for parameter in module.entry.parameters), *module.entry.root.shape.elements)
    return not any(shape.is_tuple for shape in shapes)


def with_flat_signature(module: Module) -> Module:
    """jaxlib passes only arrays, and returns one flat tuple of them."""
    if has_flat_signature(module):
        return module
    entry = module.entry

    def body(*flat: Instruction) -> Instruction:
        leaves = iter(flat)
        call = b.make("call", *(b.nested(p.shape, leaves) for p in entry.parameters), to_apply=entry)
        return b.make("tuple", *b.leaves(call))

    return module.with_entry(b.computation("flat_entry", module.argument_shapes, body))


def without_tuple_of_one(module: Module) -> Module:
    """The import unwraps such a result itself, and then trips over an alias that still points into it."""
    entry = module.entry
    if [shape.is_array for shape in entry.root.shape.elements] != [True]:
        return module
    kept = (i for i in entry.instructions if i is not entry.root or i.opcode == "parameter")
    return module.with_entry(Computation.of(entry.name, b.elements(entry.root)[0], kept))


def has_control_dependencies(module: Module) -> bool:
    return any(key == _PREDECESSORS for i in module.all_instructions() for key, _ in i.annotations)


def control_dependency(first: Instruction, second: Instruction) -> Instruction:
    """StableHLO has no control dependencies. XLA's pass `control-dep-rewriter` makes one from this call."""
    return regions.marker("control_dep", [first, second], tuple_shape([]), regions.SIDE_EFFECT)


def _with_dependency_calls(computation: Computation) -> Computation:
    named: dict[str, Instruction] = {}
    calls = []
    for i in computation.instructions:
        predecessors = re.findall(r"[\w.\-]+", dict(i.annotations).get(_PREDECESSORS, ""))
        calls += [control_dependency(named[name], i) for name in predecessors if name in named]
        named[i.name] = i
    return replace(computation, instructions=(*computation.instructions, *calls)) if calls else computation


def with_dependency_calls(module: Module) -> Module:
    return map_computations(module, _with_dependency_calls)


def _external(i: Instruction) -> Instruction | None:
    if i.opcode in INTERNAL_OPS:
        return op_expander.bitcast(i) if i.opcode == "bitcast" else inline(i.called()[0], i.operands)
    return None


def _without_layout_details(shape: Shape) -> Shape:
    if not shape.layout_details and not shape.elements:
        return shape
    return replace(shape, elements=tuple(map(_without_layout_details, shape.elements)), layout_details="")


def _plain(i: Instruction) -> Instruction | None:
    """Most annotations are notes that XLA's passes leave for later ones, and the import refuses some."""
    is_described_by_them = OPS[i.opcode].family is Family.OPAQUE or i.opcode == "domain"
    kept = tuple(
        (key, text)
        for key, text in i.annotations
        if key in _MEANINGFUL
        or "xla.sdy." in text
        or (is_described_by_them and key not in ("metadata", _PREDECESSORS))
    )
    shape = _without_layout_details(i.shape)
    is_same = kept == i.annotations and shape.text() == i.shape.text()
    return None if is_same else replace(i, shape=shape, annotations=kept)


def plain(module: Module) -> Module:
    return rewrite_module(rewrite_module(module, _external), _plain)


def with_one_main(module: Module) -> Module:
    """The import calls the entry `main`. If another computation has that name, XLA runs that one."""

    def renamed(computation: Computation) -> Computation:
        return replace(computation, name="inner_main") if computation.name == "main" else computation

    is_taken = any(callee.name == "main" for callee in module.entry.callees)
    return map_computations(module, renamed) if is_taken else module


def _replicated(x: Instruction) -> Instruction:
    return regions.marker(CONSTRAINT, [x], x.shape, ("sharding", "{replicated}"))


def with_hidden_constants(module: Module, hide: Callable[[Instruction], Instruction] = _replicated) -> Module:
    """The import folds constants, but not through a sharding constraint, which XLA's first passes remove."""
    visible: set[Instruction] = set()
    for i in module.all_instructions():
        if i.opcode == "set-dimension-size":  # a size that is known makes the result static
            visible.add(i.operands[1])
        elif i.opcode not in ("while", "conditional", "call"):
            visible.update(inner for callee in i.called() for inner in callee.instructions)

    def hidden(i: Instruction) -> Instruction | None:
        return hide(i) if i.opcode == "constant" and i.shape.is_array and i not in visible else None

    return rewrite_module(module, hidden)
