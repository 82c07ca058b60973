"""Modules as text that both our parser and XLA's accept."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

from compiler.hlo import attributes
from compiler.hlo.ir import Computation, Instruction, Module
from compiler.hlo.literal import write_array
from compiler.hlo.ops import OPS
from compiler.hlo.ops.opaque import UNKNOWN
from compiler.hlo.scanner import NAME

# Words that XLA's lexer takes for a keyword, a type or a number.
_RESERVED = re.compile(
    r"(?:[suc]\d+|b?f\d+(?:e\d\w*)?|pred|token|tuple|opaque|buffer|inf|nan|true|false|ENTRY|ROOT|HloModule"
    r"|maximal|replicated|manual|unknown|unreduced|shard_as|shard_like|last_tile_dim_replicate"
    r"|FileNames|FunctionNames|FileLocations|StackFrames|[bf]{2,}_[io]{2,})\Z"
)
_Named = TypeVar("_Named", Instruction, Computation)


def unique_names(nodes: Iterable[_Named]) -> dict[_Named, str]:
    """Each node's own name where that is usable and not taken, else one made from it."""
    nodes = list(nodes)
    owners = {node.name: node for node in reversed(nodes)}
    counts: dict[str, int] = {}
    names: dict[_Named, str] = {}
    for node in nodes:
        name = node.name
        if not name or owners[name] is not node or _RESERVED.match(name) or name[0].isdigit():
            stem = name or (node.opcode if isinstance(node, Instruction) else "computation")
            stem = f"_{stem}" if stem[0].isdigit() else stem
            while not name or name in owners:
                counts[stem] = counts.get(stem, 0) + 1
                name = f"{stem}.{counts[stem]}"
            owners[name] = node
        names[node] = name
    return names


def _literal(value: Any) -> str:
    if value is None:
        return "{...}"
    return f"({', '.join(map(_literal, value))})" if type(value) is tuple else write_array(value)


def print_instruction(
    i: Instruction,
    names: Mapping[Instruction, str],
    callees: Mapping[Computation, str],
    earlier: Mapping[str, str] | None = None,
) -> str:
    """`earlier` has the name that was printed for each earlier instruction, by its own name."""
    inside = ", ".join(names[operand] for operand in i.operands)
    opcode, tail = "compare" if i.opcode == "weak-compare" else i.opcode, ""
    if i.opcode == UNKNOWN:
        opcode, inside = i.attrs["opcode"], inside or i.attrs["literal"]
    for attr in OPS[i.opcode].attrs.values():
        value = i.attrs[attr.name]
        if attr.codec is attributes.UNWRITTEN:
            continue
        if attr.codec is attributes.INLINE:
            inside = _literal(value) if i.opcode == "constant" else str(value)
        elif value != attr.default or (i.opcode, attr.name) == ("topk", "largest"):
            if attr.codec is attributes.COMPUTATION:
                value = callees[value]
            elif attr.codec is attributes.COMPUTATIONS:
                value = [callees[callee] for callee in value]
            tail += f", {attr.name}={attr.codec.write(value)}"
    tail += "".join(f", {key}={text}" for key, text in _annotations(i, earlier or {}))
    return f"{names[i]} = {i.shape.text()} {opcode}({inside}){tail}"


def _annotations(i: Instruction, earlier: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """`control-predecessors` holds names. Those that a rewrite has removed or moved later are left out."""
    for key, text in i.annotations:
        if key != "control-predecessors":
            yield key, text
        elif known := [earlier[name] for name in re.findall(NAME, text) if name in earlier]:
            yield key, "{" + ", ".join(known) + "}"


def _execution_threads(module: Module) -> dict[Computation, str]:
    """XLA wants what an asynchronous op calls to name the same thread as that op."""
    threads: dict[Computation, str] = {}
    for i in module.all_instructions():
        if i.opcode == "async-start" and (thread := dict(i.annotations).get("async_execution_thread")):
            for callee in (i.attrs["calls"], *i.attrs["calls"].callees):
                threads.setdefault(callee, thread)
    return threads


def print_module(module: Module) -> str:
    callees, threads = unique_names(module.computations), _execution_threads(module)
    header = "".join(f", {key}={text}" for key, text in module.annotations)
    name = f"{module.name}_" if _RESERVED.match(module.name) else module.name
    blocks = [f"HloModule {name}{header}"]
    if module.stack_frames:
        blocks.append(module.stack_frames)
    for computation in module.computations:
        names = unique_names(computation.instructions)
        entry = "ENTRY " if computation is module.entry else ""
        lines = [f"{entry}{callees[computation]} {{"]
        earlier: dict[str, str] = {}
        for i in computation.instructions:
            root = "ROOT " if i is computation.root else ""
            lines.append(f"  {root}{print_instruction(i, names, callees, earlier)}")
            earlier[i.name] = names[i]
        thread = f", execution_thread={threads[computation]}" if computation in threads else ""
        blocks.append("\n".join([*lines, "}" + thread]))
    return "\n\n".join(blocks) + "\n"
