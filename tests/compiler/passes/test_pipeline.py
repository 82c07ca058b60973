from pathlib import Path

import pytest

from compiler.hlo import builder as b
from compiler.hlo.ir import Module
from compiler.hlo.shape import Shape
from compiler.hlo.types import S32
from compiler.passes import pipeline
from compiler.passes.op_expander import put
from fuzzer.targets.llvm.settings import LlvmSettings
from fuzzer.targets.registry import parse_assignment

VECTOR = Shape(S32, (4,))


def module_of(body):
    return Module("example", b.computation("main", [VECTOR], body))


@pytest.mark.parametrize("name", pipeline.OPTIONAL_PASSES)
def test_a_setting_switches_a_pass_off(name):
    off = LlvmSettings().updated(dict([parse_assignment(f"passes_off={name}")])).disabled_passes
    ran = {ran for ran, _ in pipeline.stages(module_of(lambda x: x), off)}
    assert ran == {step.name for step in pipeline.PASSES} - {name}


def test_simplification_goes_on_until_nothing_changes():
    def body(x):
        # Each step is open only once a later pass of the loop has done the one before.
        count = b.counted_loop(S32, 1, [b.scalar(1, S32)], lambda _, n: [b.make("subtract", n, n)])[0]
        return b.make("add", x, b.broadcast(count, x.dims))

    assert pipeline.optimize(module_of(body)).entry.root.opcode == "parameter"


def test_a_long_chain_does_not_recurse():
    def chain(x):
        k = b.scalar(1, S32)
        for _ in range(1500):
            x = put(b.make("not", x), 0, k, k)
        return x

    opcodes = [i.opcode for i in pipeline.optimize(module_of(chain)).entry.instructions]
    assert opcodes.count("dynamic-update-slice") == 1500 and "copy" not in opcodes


def test_the_manual_lists_the_passes_in_order():
    manual = (Path(__file__).parents[3] / "docs" / "compiler.md").read_text()
    places = [manual.index(f"\n| `{step.name}` |") for step in pipeline.PASSES]
    assert places == sorted(places)
