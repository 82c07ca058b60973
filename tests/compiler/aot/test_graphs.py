"""How the commands in graphs.py end."""

import importlib.util

import numpy as np
import pytest

from compiler.aot.names import Names
from compiler.hlo.pasted import read_module
from compiler.interpreter import interpret
from tests.support import ROOT, fuzz

MISTAKES = {
    "unknown_feed": "unknown feed: the graph has no node 'xx'; the closest are 'x'",
    "unknown_fetch": "unknown fetch: the graph has no node 'output'",
    "unknown_output": "'out' has no output 3",
    "fed_twice": "feeds 'x:0' twice",
    "no_fetch": "has no fetch",
    "not_fed": "the placeholder 'y', which is not fed",
    "open_shape": "needs a shape with every size known",
    "bad_shapes": "Dimensions must be equal",
    "bad_config": "is not a Config",
    "bad_name": "is not a C++ identifier",
    "strings": "unsupported op: AsString",
    "dynamic": "a shape depends on the values",
    "no_checkpoint": "give its value with --checkpoint",
    "wrong_key": "has no value for the variable 'y_saved'",
    "lost_checkpoint": "lost",
    "not_a_graph": "is not a GraphDef",
    "count_up1": "TensorFlow 1 while loop",
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_gets_one_line_and_leaves_no_file(with_tensorflow, name):
    folder, endings = with_tensorflow
    assert MISTAKES[name] in endings[name]["error"] and "\n" not in endings[name]["error"]
    assert {path.suffix for path in folder.glob(f"*{name}.*")} <= {".pb", ".pbtxt"}


def test_a_text_graph_gives_hlo_that_check_takes(with_tensorflow):
    folder, endings = with_tensorflow
    assert Names.of(read_module(folder / "text.hlo")) == Names(("x", "y"), ("x_y_prod",))
    (record,) = fuzz("check", folder / "text.hlo", "--json", "--opt", "2", "--cpu", "host").records
    assert record["verdict"] == "agree"
    assert 0 < endings["text"]["log"].index("x_y_prod = MatMul(") < endings["text"]["log"].index("HLO pass")


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("nested_cond1", {-4: 4, 3: 7, 11: 22}),
        ("nested_cond2", {-4: 4, 3: 7, 11: 22}),
        ("count_up2", {0: 6, 9: 9}),
    ],
)
def test_control_flow(with_tensorflow, name, wanted):
    module = read_module(with_tensorflow[0] / f"{name}.hlo")
    assert {x: interpret(module, [np.array(x, np.int32)])[0].item() for x in wanted} == wanted


@pytest.mark.skipif(bool(importlib.util.find_spec("tensorflow")), reason="TensorFlow is installed")
def test_without_tensorflow_the_error_says_what_to_install():
    example = ROOT / "examples" / "matmul"
    done = fuzz("compile", "--graph", example / "graph.pbtxt", "--config", example / "config.pbtxt", status=2)
    assert "hlofuzz[tensorflow]" in done.stderr
