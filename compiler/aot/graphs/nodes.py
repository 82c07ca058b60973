"""Cuts GraphDefs down to what lies between the feeds and the fetches."""

import difflib
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import tensorflow as tf

from compiler.aot.messages import Message
from compiler.errors import UserError


def node_name(edge: str) -> str:
    """An edge is NODE, NODE:OUTPUT, or ^NODE if it only orders the two."""
    return edge.removeprefix("^").partition(":")[0]


def tensor_name(edge: str) -> str:
    return edge if ":" in edge or edge.startswith("^") else f"{edge}:0"


def named_tensor(graph: Message, id_: Message, role: str) -> str:
    names = [node.name for node in graph.node]
    if id_.node_name not in names:
        close = difflib.get_close_matches(id_.node_name, names)
        hint = f"; the closest are {', '.join(map(repr, close))}" if close else ""
        raise UserError(f"unknown {role}: the graph has no node {id_.node_name!r}{hint}")
    return f"{id_.node_name}:{id_.output_index}"


def imported(graph: Message) -> Any:
    with tf.Graph().as_default() as live:
        tf.graph_util.import_graph_def(graph, name="")
    return live


def pruned(graph: Message, wanted: Iterable[str], replaced: Mapping[str, str] | None = None) -> Message:
    """What the `wanted` edges depend on, once each tensor in `replaced` is read from elsewhere."""
    nodes, replaced = {node.name: node for node in graph.node}, replaced or {}
    moved = {**{f"^{node_name(old)}": f"^{node_name(new)}" for old, new in replaced.items()}, **replaced}
    result = type(graph)(library=graph.library, versions=graph.versions)
    seen: set[str] = set()
    pending = [node_name(edge) for edge in wanted]
    while pending:
        if (name := pending.pop()) in seen:
            continue
        if name not in nodes:
            raise UserError(f"the graph refers to a node {name!r} that it does not have")
        seen.add(name)
        node = result.node.add()
        node.CopyFrom(nodes[name])
        node.input[:] = [moved.get(tensor_name(edge), edge) for edge in node.input]
        # Placement means nothing here, and may name nodes that are gone.
        node.ClearField("device")
        for hint in {"_class", "_output_shapes"} & set(node.attr):
            del node.attr[hint]
        pending += map(node_name, node.input)
    return result


def of_kind(graph: Message, ops: Collection[str]) -> list[Message]:
    return [node for node in graph.node if node.op in ops]
