"""Writes TensorFlow graphs into the current folder, and runs `fuzz compile` on each.

A script, since TensorFlow may live in another environment; and one process, since it loads slowly.
"""

import contextlib
import io
import json
from pathlib import Path

import tensorflow.compat.v1 as tf

from compiler.aot.messages import read_message
from compiler.errors import UserError
from fuzzer.cli.main import app
from fuzzer.targets.registry import close_targets

EXAMPLE = Path(__file__).parents[3] / "examples" / "matmul"
endings = {}


def run(name, *arguments):
    with contextlib.redirect_stderr(io.StringIO()) as log:
        try:
            app(["compile", *map(str, arguments)], standalone_mode=False)
            endings[name] = {"error": None}
        except UserError as error:
            endings[name] = {"error": str(error)}
    endings[name]["log"] = log.getvalue()


def entry(role, node, dims=None, name=""):
    node, _, output = node.partition(":")
    shape = "" if dims is None else "shape { " + " ".join(f"dim {{ size: {d} }}" for d in dims) + " }"
    return f'{role} {{ id {{ node_name: "{node}" output_index: {output or 0} }} {shape} name: "{name}" }}\n'


def feed(node, *dims, name=""):
    return entry("feed", node, dims, name)


def fetch(node="out", name=""):
    return entry("fetch", node, None, name)


def compile_graph(name, build, config, *flags):
    with tf.Graph().as_default() as graph:
        build()
    Path(f"{name}.pb").write_bytes(graph.as_graph_def().SerializeToString())
    Path(f"{name}.pbtxt").write_text(config)
    files = f"--graph={name}.pb", f"--config={name}.pbtxt", f"--out_header={name}.h"
    run(name, *files, f"--out_function_object={name}.o", f"--cpp_class={name}", *flags)


def hold(name, type_=tf.int32):
    return tf.placeholder(type_, name=name)


def add():
    """Constants, so that the feeds must replace something."""
    tf.add(tf.constant([100], name="x"), tf.constant([200], name="y"), name="out")


def add_variable(value, resource, key):
    y = tf.get_variable("y_saved", initializer=[0], use_resource=resource)
    tf.add(hold("x"), y, name="out")
    saver = tf.train.Saver({key: y}, name="keeper")
    with tf.Session() as session:
        session.run(y.assign([value]))
        saver.save(session, f"saved/{key}")
    Path(f"{key}.saver").write_bytes(saver.as_saver_def().SerializeToString())


def cond():
    p, x, y = hold("p", tf.bool), hold("x"), hold("y")
    tf.identity(tf.cond(p, lambda: x, lambda: y), name="out")


def nested_cond():
    x = hold("x")
    tf.identity(tf.cond(x > 0, lambda: tf.cond(x > 10, lambda: x * 2, lambda: 7), lambda: -x), name="out")


def count_up():
    tf.identity(tf.while_loop(lambda k: k < 5, lambda k: k + 2, [hold("x")]), name="out")


def matmul_and_add():
    x, y = hold("x", tf.float32), hold("y", tf.float32)
    tf.matmul(x, y, name="product")
    tf.add(x, y, name="sum")


def function():
    tf.identity(tf.function(lambda a, b: a + b, autograph=False)(hold("x"), hold("y")), name="out")


def splits():
    x, y = hold("x", tf.float32), hold("y", tf.float32)
    for _ in range(3):
        (top, bottom), (left, right) = tf.split(x, 2, 0), tf.split(y, 2, 1)
        x, y = tf.matmul(tf.concat([bottom, top], 0), y), tf.concat([right, left], 1)
    tf.identity(x, name="out")


def assert_equal():
    x, y = hold("x"), hold("y")
    with tf.control_dependencies([tf.Assert(tf.equal(x, y), ["they differ"])]):
        tf.subtract(x, y, name="out")


def classes():
    vectors, scalars = feed("x", 1) + feed("y", 1) + fetch(), feed("x") + feed("y") + fetch()
    one, choice = feed("x", 1) + fetch(), feed("p") + scalars
    compile_graph("Add", add, vectors)
    compile_graph("AddWithCkpt", lambda: add_variable(42, True, "y_saved"), one, "--checkpoint=saved/y_saved")
    saved = "--checkpoint=saved/renamed", "--saver=renamed.saver"
    compile_graph("AddWithCkptSaver", lambda: add_variable(43, False, "renamed"), one, *saved)
    compile_graph("Cond", cond, choice)
    gather = feed("x", 4) + feed("at", 2) + fetch()
    compile_graph("Gather", lambda: tf.gather(hold("x", tf.float32), hold("at"), name="out"), gather)
    named = feed("x", 2, 2, name="x") + feed("y", 2, 2, name="y")
    named += fetch("product", "x_y_prod") + fetch("sum", "x_y_sum")
    compile_graph("MatMulAndAdd", matmul_and_add, named, "--gen_name_to_index", "--gen_program_shape")
    unfused = "--set=passes_off=multi-output-fusion"  # or the two results would share a counter
    compile_graph("Profiled", matmul_and_add, named, "--xla_hlo_profile", unfused)
    compile_graph("Function", function, vectors)
    compile_graph("Splits", splits, feed("x", 2, 2) + feed("y", 2, 2) + fetch())
    compile_graph("AssertEq", assert_equal, scalars)
    # The example's graph as a binary file, with no flag beyond those that tfcompile needs.
    matmul = read_message(EXAMPLE / "graph.pbtxt", tf.GraphDef())
    Path("matmul.pb").write_bytes(matmul.SerializeToString())
    config = f"--config={EXAMPLE / 'config.pbtxt'}"
    run("MatMul", "--graph=matmul.pb", config, "--cpp_class=foo::bar::MatMulComp")
    run("text", f"--graph={EXAMPLE / 'graph.pbtxt'}", config, "--emit=hlo", "-o", "text.hlo", "--verbose")


def control_flow():
    for version, switch in (("1", tf.disable_control_flow_v2), ("2", tf.enable_control_flow_v2)):
        switch()
        for build in (nested_cond, count_up):
            name = build.__name__ + version
            compile_graph(name, build, feed("x") + fetch(), "--emit=hlo", "-o", f"{name}.hlo")


def mistakes():
    x, y, one = feed("x", 1), feed("y", 1), feed("x", 1) + fetch()
    compile_graph("unknown_feed", add, feed("xx", 1) + fetch())
    compile_graph("unknown_fetch", add, x + fetch("output"))
    compile_graph("unknown_output", add, x + fetch("out:3"))
    compile_graph("fed_twice", add, x + x + fetch())
    compile_graph("no_fetch", add, x + y)
    compile_graph("not_fed", function, one)
    compile_graph("open_shape", add, feed("x", -1) + fetch())
    compile_graph("bad_shapes", add, feed("x", 2) + feed("y", 3) + fetch())
    compile_graph("bad_config", add, "feed {")
    compile_graph("bad_name", add, feed("x", 1, name="x(); int y") + fetch())
    compile_graph("strings", lambda: tf.strings.length(tf.as_string(hold("x")), name="out"), one)
    compile_graph("dynamic", lambda: tf.where(hold("x") > 0, name="out"), one)
    compile_graph("no_checkpoint", lambda: add_variable(1, True, "other"), one)
    compile_graph("wrong_key", lambda: add_variable(1, True, "other"), one, "--checkpoint=saved/other")
    compile_graph("lost_checkpoint", lambda: add_variable(1, True, "other"), one, "--checkpoint=lost")
    run("not_a_graph", f"--graph={EXAMPLE / 'main.cc'}", "--config=Add.pbtxt", "--emit=hlo")


if __name__ == "__main__":
    classes()
    control_flow()
    mistakes()
    close_targets()
    Path("endings.json").write_text(json.dumps(endings))
