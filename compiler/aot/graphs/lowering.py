"""Has TensorFlow turn a graph, with tfcompile's list of feeds and fetches, into HLO."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.compiler.tf2xla import tf2xla_pb2

from compiler.aot.graphs import nodes
from compiler.aot.graphs.switches import without_switches
from compiler.aot.graphs.variables import frozen
from compiler.aot.messages import Message, read_message
from compiler.aot.names import Names
from compiler.errors import InvalidHloError, UnsupportedError, UserError
from compiler.hlo.ir import Computation, Module
from compiler.hlo.parser import parse
from compiler.hlo.verifier import require_runnable
from compiler.passes.blocks import replace_in_order

_FEED = "hlofuzz_feed_{}"


def _tensor(live: Any, name: str, role: str) -> Any:
    node, _, output = name.rpartition(":")
    outputs = live.get_operation_by_name(node).outputs
    if not 0 <= int(output) < len(outputs):
        raise UserError(f"unknown {role}: {node!r} has no output {output}; it has {len(outputs)}")
    return outputs[int(output)]


def _feed_spec(graph: Message, feed: Message, name: str) -> Any:
    """With its type given, a feed may stand for an op that TensorFlow does not know."""
    if feed.shape.unknown_rank or any(dim.size < 0 for dim in feed.shape.dim):
        raise UserError(f"the feed {name!r} needs a shape with every size known")
    type_ = feed.type or _tensor(nodes.imported(nodes.pruned(graph, [name])), name, "feed").dtype.base_dtype
    return tf.TensorSpec([dim.size for dim in feed.shape.dim], type_)


def _cut_out(graph: Message, feeds: dict[str, Any], fetches: Sequence[str]) -> tuple[Message, list[str]]:
    """The part between feeds and fetches, and what the fetches are called there."""
    stand_ins = {name: f"{_FEED.format(k)}:0" for k, name in enumerate(feeds)}
    for k, spec in enumerate(feeds.values()):
        node = graph.node.add(name=_FEED.format(k), op="Placeholder")
        node.attr["dtype"].type = spec.dtype.as_datatype_enum
        node.attr["shape"].shape.CopyFrom(spec.shape.as_proto())
    outputs = [stand_ins.get(name, name) for name in fetches]
    part = nodes.pruned(graph, outputs, stand_ins)
    for node in nodes.of_kind(part, ["Placeholder"]):
        if f"{node.name}:0" not in stand_ins.values():
            raise UserError(f"the fetches depend on the placeholder {node.name!r}, which is not fed")
    return part, outputs


def _hlo(part: Message, specs: Sequence[Any], outputs: Sequence[str], fetches: Sequence[Message]) -> str:
    live = nodes.imported(part)
    for name, fetch in zip(outputs, fetches, strict=True):
        found = _tensor(live, name, "fetch")
        fits = not fetch.HasField("shape") or found.shape.is_compatible_with(tf.TensorShape(fetch.shape))
        if not fits or fetch.type not in (0, found.dtype.as_datatype_enum):
            raise UserError(
                f"the fetch {name!r} is {found.dtype.name}{found.shape}, not what the config says"
            )
    present = {node.name for node in part.node}

    def graph(*arguments: Any) -> Any:
        fed = {f"{_FEED.format(k)}:0": x for k, x in enumerate(arguments) if _FEED.format(k) in present}
        return tf.graph_util.import_graph_def(part, fed, list(outputs), name="")

    function = tf.function(graph, jit_compile=True, autograph=False)
    return str(function.experimental_get_compiler_ir(*specs)(stage="hlo"))


def _gist(error: Exception) -> str:
    """TensorFlow's complaint, without its stack traces and its advice to its own developers."""
    text = str(getattr(error, "message", error)).removeprefix("Failed getting HLO text: '")
    text = re.sub(r"^Detected unsupported .*? on XLA_CPU_JIT: ", "unsupported op: ", text.strip())
    return re.sub(r"\{\{node (.*?)\}\}", r"'\1'", text.partition("\n")[0].replace("){{", ") at {{"))[:400]


def _named(entry: Computation, names: Names) -> Computation:
    """With the config's names, so that the HLO alone gives a class the same accessors."""
    root = entry.root
    results = root.operands if root.opcode == "tuple" else [root]
    pairs = zip((*results, *entry.parameters), names.results + names.arguments, strict=True)
    wanted = {i: name for i, name in pairs if name}
    renamed = replace_in_order(entry, lambda old, i: replace(i, name=wanted.get(old, i.name)))
    return replace(renamed, name="main")


def _as_module(text: str, source: Path, names: Names) -> Module:
    if re.search(r"\[[\d,]*<=\d", text):
        raise UnsupportedError(f"{source}: a shape depends on the values that are fed, and must not")
    try:
        module = parse(text, f"TensorFlow's HLO for {source}")
    except InvalidHloError as error:
        raise UnsupportedError(str(error)) from None
    require_runnable(module)
    if (len(module.argument_shapes), len(module.result_shapes)) != (len(names.arguments), len(names.results)):
        raise UnsupportedError(f"{source}: every feed and fetch must be an array of numbers")
    return replace(module, name="graph", entry=_named(module.entry, names))


def lower_graph(
    graph_file: Path,
    config_file: Path,
    checkpoint: Path | None,
    saver: Path | None,
    log: Callable[[str], None],
) -> tuple[Module, Names]:
    tf.get_logger().setLevel("ERROR")
    tf.config.set_visible_devices([], "GPU")  # it writes other HLO for those
    graph = read_message(graph_file, tf.compat.v1.GraphDef())
    config = read_message(config_file, tf2xla_pb2.Config())
    if not config.fetch:
        raise UserError(f"{config_file} has no fetch")
    if config.variable:
        raise UserError(f"{config_file}: variables cannot be arguments; give their values with --checkpoint")
    names = Names(tuple(feed.name for feed in config.feed), tuple(fetch.name for fetch in config.fetch))
    fed = [nodes.named_tensor(graph, feed.id, "feed") for feed in config.feed]
    fetched = [nodes.named_tensor(graph, fetch.id, "fetch") for fetch in config.fetch]
    if len(set(fed)) < len(fed):
        raise UserError(f"{config_file} feeds {max(fed, key=fed.count)!r} twice")
    log(f"Graph {graph_file}: {len(graph.node)} nodes; feeds {fed}; fetches {fetched}")
    try:
        feeds = {name: _feed_spec(graph, feed, name) for name, feed in zip(fed, config.feed, strict=True)}
        part, outputs = _cut_out(graph, feeds, fetched)
        part = without_switches(frozen(part, graph, outputs, checkpoint, saver))
        log(
            "\n  ".join(
                ["Graph after pruning:", *(f"{n.name} = {n.op}({', '.join(n.input)})" for n in part.node)]
            )
        )
        text = _hlo(part, list(feeds.values()), outputs, config.fetch)
    except (tf.errors.OpError, ValueError, TypeError, KeyError, RuntimeError) as error:
        raise UnsupportedError(f"TensorFlow cannot compile {graph_file}: {_gist(error)}") from None
    return _as_module(text, graph_file, names), names
