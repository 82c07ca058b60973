"""The Python API, and through it real bugs of XLA inside a model."""

import inspect
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

import hlofuzz
from tests.support import ENVIRONMENT

jax = pytest.importorskip("jax")
jnp = jax.numpy
needs_known_bugs = pytest.mark.skipif(jax.__version__ != "0.10.2", reason="the bug is in jaxlib 0.10.2")

RANDOM = np.random.default_rng(0)
WEIGHTS = {"layers": [RANDOM.standard_normal((64, 64)).astype("f4") / 8 for _ in range(6)]}
X = RANDOM.standard_normal((4, 64))  # f64, which JAX narrows


def network(weights, x, middle=lambda h: h):
    for k, w in enumerate(weights["layers"]):
        x = x + jnp.tanh(x @ w)
        x = middle(x) if k == 2 else x
    return x


def one_trip(h):
    return h * jax.lax.while_loop(lambda c: c[0] < 1, lambda c: (c[0] + 3, c[1] * 1.001), (0, 1.0))[1]


def test_pytrees_keywords_keys_and_static_and_donated_arguments():
    @partial(jax.jit, static_argnums=1, static_argnames="mode", donate_argnums=0)
    def step(x, repeats, unused, key, *, weights, mode, scale):
        assert mode == "train"
        return network(weights, x * repeats) * jnp.log(scale) + jax.random.uniform(key, x.shape)

    x, settings = jnp.asarray(X), dict(jax.config.values)
    result = hlofuzz.assert_agrees(step, x, 2, X, jax.random.key(0), weights=WEIGHTS, mode="train", scale=3.0)
    assert result and 0 < result.resolution < 1e-4
    assert "XLA:CPU" in result.backend and result.backend in result._repr_markdown_()
    assert not x.is_deleted() and dict(jax.config.values) == settings


@needs_known_bugs
def test_a_miscompiled_model_names_its_line_and_a_workaround_that_works():
    function = partial(network, middle=one_trip)
    with pytest.raises(AssertionError, match=r"wrong-result.*simplify-while-loops") as raised:
        hlofuzz.assert_agrees(function, WEIGHTS, X)
    assert f"test_check.py:{inspect.getsourcelines(one_trip)[1] + 1} in one_trip" in str(raised.value)
    assert "results are off by more than rounding explains" in str(raised.value)
    options = {"xla_disable_hlo_passes": "simplify-while-loops"}
    assert f"compiler_options={options}" in str(raised.value)
    hlofuzz.assert_agrees(jax.jit(function, compiler_options=options), WEIGHTS, X)


def test_options_that_cannot_be_honoured_are_not_passed_over():
    result = hlofuzz.check(jax.jit(jnp.sin, compiler_options={"xla_cpu_enable_fast_math": True}), X)
    assert result.verdict == "inconclusive" and not result and "xla_cpu_enable_fast_math" in result.report


def test_what_cannot_be_checked_says_why():
    result = hlofuzz.check(lambda x: jax.pure_callback(np.sin, jax.ShapeDtypeStruct((), "f4"), x), 1.0)
    assert result.verdict == "unsupported" and "callback" in result.report
    with pytest.raises(ValueError, match="unknown target"):
        hlofuzz.check(jnp.sin, X, target="nonesuch")
    with pytest.raises(TypeError, match="by position"):
        hlofuzz.check(lambda x, target: x - target, X, target=X)
    with pytest.raises(TypeError, match="outside jit"):
        jax.jit(lambda x: hlofuzz.check(jnp.sin, x))(X)


def test_the_signs_of_singular_vectors_raise_no_alarm():
    def factors(x):
        return jnp.linalg.svd(network(WEIGHTS, x), full_matrices=False)

    def orthogonalized(x):
        left, _, right = factors(x)
        return network(WEIGHTS, left @ right)

    assert hlofuzz.check(factors, X).verdict in ("agree", "inconclusive")
    hlofuzz.assert_agrees(orthogonalized, X)


SHARDED = """
import hlofuzz, jax, numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from benchmarks import transformer

jax.config.update("jax_num_cpu_devices", 4)
def split(*axes):
    return NamedSharding(Mesh(np.array(jax.devices()), ("d",)), PartitionSpec(*axes))

transformer.BATCH = 4
step, arguments = transformer.training_step("healthy", "float32"), transformer.arguments(16, 1)
quick = {"xla_backend_optimization_level": 0}
by_batch = (*arguments[:4], *jax.device_put(arguments[4:6], split("d")), arguments[6])
by_width = jax.tree.map(lambda x: split(*[None] * (x.ndim - 1), "d"), arguments[0])
print(hlofuzz.assert_agrees(jax.jit(step, compiler_options=quick), *by_batch))
step = jax.jit(step, in_shardings=(*[by_width] * 3, *[split()] * 4), compiler_options=quick)
print(hlofuzz.assert_agrees(step, *arguments))
"""


def test_a_training_step_is_checked_as_it_is_sharded():
    done = subprocess.run([sys.executable, "-c", SHARDED], env=ENVIRONMENT, capture_output=True, text=True)
    assert done.stdout.count("It was compiled for 4 devices") == 2, done.stderr


def test_a_project_with_its_own_packages_survives_a_crash_of_the_compiler(tmp_path):
    for name in ("api", "compiler", "migrations"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").write_text("MINE = True")
    (tmp_path / "count.hlo").write_text("ENTRY e { x = s32[4] parameter(0) ROOT y = s32[4] popcnt(x) }")
    script = """
import api, compiler, hlofuzz, migrations, sys
print(hlofuzz.check("count.hlo", target="planted:abort").verdict)
assert api.MINE and compiler.MINE and "fuzzer" not in sys.modules and "jax" not in sys.modules
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True
    )
    assert done.stdout == "crash\n", done.stderr
