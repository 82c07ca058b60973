"""The commands, on a transformer's training step that meets a real bug of XLA."""

import importlib.metadata
import subprocess
import sys

import pytest

from tests.support import SHARED, fuzz, needs_shared, needs_xla


@needs_shared
@needs_xla
def test_a_miscompiled_training_step_is_proved_reduced_and_blamed(tmp_path):
    if importlib.metadata.version("jaxlib") != "0.10.2":
        pytest.skip("the bug is in jaxlib 0.10.2")
    script = SHARED / "real-programs" / "transformer.py"
    subprocess.run([sys.executable, script, tmp_path, "--width=16", "--layers=1"], check=True)
    (done,) = fuzz("reduce", "loop.hlo", "--target=xla", "--jobs=1", "--json", cwd=tmp_path).records
    assert (done["verdict"], done["pass"]) == ("wrong-result", "simplify-while-loops")
    assert done["instructions"] <= 15 < 1000 < done["instructions_before"]
    assert "--xla_disable_hlo_passes=simplify-while-loops" in done["workaround"]
