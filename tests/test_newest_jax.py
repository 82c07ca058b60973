"""Fails when the newest JAX prints something that we cannot read."""

from benchmarks import jax_coverage
from fuzzer.targets.registry import open_target
from tests.support import NEWEST_JAX_PYTHON, needs_newest_xla


@needs_newest_xla
def test_a_sample_of_jax_runs_and_matches_in_every_form(tmp_path):
    jax_coverage.lower(NEWEST_JAX_PYTHON, tmp_path, every=23)
    rows = list(jax_coverage.measure(open_target(f"xla:{NEWEST_JAX_PYTHON}"), tmp_path))
    # JAX elides the larger constants of optimized HLO, and no reader can bring them back.
    assert not [row for row in rows if row.outcome == "failed" and "left out the values" not in row.reason]
    assert sum(row.outcome == "judged" for row in rows) >= 45
