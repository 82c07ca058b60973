"""The commands, on a transformer's training step that meets a real bug of XLA."""

from dataclasses import replace

import numpy as np
import pytest

from fuzzer.case.case import load_case
from fuzzer.check.sweep import check_case
from fuzzer.targets.registry import open_target
from tests.support import fuzz

jax = pytest.importorskip("jax")
pytestmark = pytest.mark.skipif(jax.__version__ != "0.10.2", reason="the bug is in jaxlib 0.10.2")


@pytest.fixture(scope="module")
def step(tmp_path_factory):
    """The step whose one-trip loop XLA drops, with its inputs beside it."""
    from benchmarks import transformer

    path, arguments = tmp_path_factory.mktemp("transformer") / "loop.hlo", transformer.arguments(16, 1)
    function = jax.jit(transformer.training_step("loop", "float32"), keep_unused=True)
    path.write_text(function.lower(*arguments).as_text("hlo"))
    np.savez(path.with_suffix(""), **{f"arg{k}": x for k, x in enumerate(jax.tree.leaves(arguments))})
    return path


def test_a_miscompiled_training_step_is_proved_reduced_and_blamed(step):
    (done,) = fuzz("reduce", step, "--target=xla", "--opt=0", "--jobs=1", "--json").records
    assert (done["verdict"], done["pass"]) == ("wrong-result", "simplify-while-loops")
    assert done["instructions"] <= 15 < 1000 < done["instructions_before"]
    assert "--xla_disable_hlo_passes=simplify-while-loops" in done["workaround"]
    _, name, opcode = done["source"][0].split()
    assert opcode == "(while)" and f"{name} = " in step.read_text()


def test_it_does_not_agree_without_its_inputs_either(step):
    target = open_target("xla")
    summary = check_case(target, replace(load_case(step), inputs=None), [target.resolve({"opt": 0})])
    assert summary.worst.verdict == "wrong-result"
