"""Replaces a graph's variables by their values in a checkpoint."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from compiler.aot.graphs.nodes import imported, node_name, of_kind
from compiler.aot.messages import Message, read_message
from compiler.errors import UserError

_VARIABLES = ("Variable", "VariableV2", "VarHandleOp")


def _assign(session: Any, node: Message, reader: Any, checkpoint: Path) -> None:
    keys = (node.name, node.attr["shared_name"].s.decode(errors="replace"))
    key = next((key for key in keys if key and reader.has_tensor(key)), None)
    if key is None:
        raise UserError(
            f"{checkpoint} has no value for the variable {node.name!r}; "
            "if it was saved under another name, give its SaverDef with --saver"
        )
    value, variable = tf.constant(reader.get_tensor(key)), session.graph.get_tensor_by_name(f"{node.name}:0")
    type_, shape = tf.as_dtype(node.attr["dtype"].type), tf.TensorShape(node.attr["shape"].shape)
    if value.dtype != type_ or not shape.is_compatible_with(value.shape):
        raise UserError(
            f"the variable {node.name!r} is {type_.name}{shape}, "
            f"but {checkpoint} holds {value.dtype.name}{value.shape}"
        )
    if node.op == "VarHandleOp":
        session.run(tf.raw_ops.AssignVariableOp(resource=variable, value=value))
    else:
        session.run(tf.raw_ops.Assign(ref=variable, value=value))


def _add_read(live: Any, node: Message) -> None:
    """TensorFlow's freezer looks for a resource's value under this name, which pruning may have cut."""
    name = f"{node.name}/Read/ReadVariableOp"
    try:
        live.get_operation_by_name(name)
    except KeyError:
        handle = live.get_tensor_by_name(f"{node.name}:0")
        tf.raw_ops.ReadVariableOp(resource=handle, dtype=node.attr["dtype"].type, name=name)


def frozen(
    part: Message, whole: Message, fetches: Sequence[str], checkpoint: Path | None, saver: Path | None
) -> Message:
    """`part` is what is to be compiled. A saver's ops are found in the `whole` graph."""
    if not (variables := of_kind(part, _VARIABLES)):
        return part
    if checkpoint is None:
        raise UserError(
            f"the graph reads the variable {variables[0].name!r}; give its value with --checkpoint"
        )
    prefix = tf.train.latest_checkpoint(checkpoint) if checkpoint.is_dir() else str(checkpoint)
    if prefix is None:
        raise UserError(f"{checkpoint} holds no checkpoint")
    with tf.compat.v1.Session(graph=imported(whole if saver else part)) as session:
        if saver:
            how = read_message(saver, tf.compat.v1.train.SaverDef())
            session.run(how.restore_op_name, {how.filename_tensor_name: prefix})
        else:
            reader = tf.train.load_checkpoint(prefix)
            for node in variables:
                _assign(session, node, reader, checkpoint)
        for node in of_kind(part, ["VarHandleOp"]):
            _add_read(session.graph, node)
        outputs = [node_name(fetch) for fetch in fetches]
        return tf.compat.v1.graph_util.convert_variables_to_constants(session, part, outputs)
