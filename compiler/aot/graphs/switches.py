"""Rewrites TensorFlow 1's conditionals, which XLA's bridge no longer takes, as selects.

Both arms then run, which changes no result: a compiled graph has no side effects.
"""

from graphlib import TopologicalSorter

import tensorflow as tf

from compiler.aot.graphs.nodes import node_name, of_kind, tensor_name
from compiler.aot.messages import Message
from compiler.errors import UnsupportedError

# The value that each predicate must have for a tensor to be computed.
_Guards = frozenset[tuple[str, bool]]


def _source(nodes: dict[str, Message], edge: str) -> str:
    """A predicate, under whatever passes it on."""
    while (node := nodes[node_name(edge)]).op in ("Identity", "Switch"):
        edge = node.input[0]
    return tensor_name(edge)


def _select(merge: Message, arms: list[_Guards]) -> _Guards:
    data = [edge for edge in merge.input if not edge.startswith("^")]
    deciding = [(p, value) for p, value in arms[0] if (p, not value) in arms[1]] if len(data) == 2 else []
    if not deciding:
        raise UnsupportedError(f"the Merge {merge.name!r} does not join the two arms of a Switch")
    predicate, first_is_true = min(deciding)
    merge.op = "SelectV2"
    merge.input[:] = [predicate, *(data if first_is_true else data[::-1])]
    del merge.attr["N"]
    return arms[0] & arms[1]


def without_switches(graph: Message) -> Message:
    if loops := of_kind(graph, ("Enter", "RefEnter", "NextIteration")):
        raise UnsupportedError(
            f"{loops[0].name!r} is part of a TensorFlow 1 while loop, which cannot be compiled; "
            "export the graph after tf.compat.v1.enable_control_flow_v2()"
        )
    switches = {node.name for node in of_kind(graph, ["Switch"])}
    if not switches:
        return graph
    nodes = {node.name: node for node in graph.node}
    guards: dict[str, _Guards] = {}

    def guards_of(edge: str) -> _Guards:
        name = node_name(edge)
        if name not in switches or edge.startswith("^"):
            return guards[name]
        return guards[name] | {(_source(nodes, nodes[name].input[1]), edge.endswith(":1"))}

    edges = {name: list(map(node_name, node.input)) for name, node in nodes.items()}
    for name in TopologicalSorter(edges).static_order():
        inputs = list(map(guards_of, nodes[name].input))
        guards[name] = (
            _select(nodes[name], inputs) if nodes[name].op == "Merge" else frozenset().union(*inputs)
        )
    for node in of_kind(graph, ["Switch"]):  # both outputs are now the input
        type_ = node.attr["T"].type
        node.op, node.input[:] = "IdentityN", [node.input[0]] * 2
        node.attr["T"].CopyFrom(tf.compat.v1.AttrValue(list={"type": [type_] * 2}))
    return graph
