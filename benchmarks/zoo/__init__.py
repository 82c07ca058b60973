"""Small models of many architectures, written as people write them in JAX.

Each takes `w`, which gives a weight by its name and shape, a batch of sequences `x`, and `middle`, a
function that it applies to an activation halfway through. It gives a vector for each sequence.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import nn

from benchmarks.zoo import awkward, common
from benchmarks.zoo.layers import dense

CLASSES = 10


class Size(NamedTuple):
    batch: int
    length: int
    width: int


SIZES = (Size(4, 16, 32), Size(2, 64, 96))


ARCHITECTURES = {model.__name__: model for model in (*common.ARCHITECTURES, *awkward.ARCHITECTURES)}


class Model(NamedTuple):
    architecture: str
    training: bool
    dtype: str
    size: int  # an index into SIZES

    def __str__(self) -> str:
        return f"{self.architecture}-{'training' if self.training else 'forward'}-{self.dtype}-{self.size}"


MODELS = [
    Model(architecture, training, dtype, size)
    for size in range(len(SIZES))
    for architecture in ARCHITECTURES
    for training in (False, True)
    for dtype in ("float32", "bfloat16")
]


def build(model: Model, middle: Callable[..., Any] = lambda h: h, extra: tuple = ()) -> tuple[Any, tuple]:
    """A function and its arguments. `middle` is given the activation, and then the `extra` arguments."""
    random, (batch, length, width) = np.random.default_rng(model.size), SIZES[model.size]
    weights: dict[str, Any] = {}

    def logits(weights, x, extra):
        def w(name, *shape):
            if name not in weights:
                inputs = np.prod(shape[:-1]) if len(shape) == 4 else shape[-2] if shape[1:] else 100
                weights[name] = (random.standard_normal(shape) / inputs**0.5).astype("f4")
            return jnp.asarray(weights[name]).astype(model.dtype)

        vectors = ARCHITECTURES[model.architecture](w, x.astype(model.dtype), lambda h: middle(h, *extra))
        return dense(w, "head", vectors, CLASSES)

    def loss(weights, x, labels, extra):
        odds = nn.log_softmax(logits(weights, x, extra).astype("f4"))
        return -jnp.take_along_axis(odds, labels[:, None], -1).mean()

    def momentum_step(weights, x, labels, velocity, extra):
        value, gradients = jax.value_and_grad(loss)(weights, x, labels, extra)
        velocity = jax.tree.map(lambda v, g: 0.9 * v + g, velocity, gradients)
        return value, jax.tree.map(lambda p, v: p - 0.01 * v, weights, velocity), velocity

    def adam_step(weights, x, labels, zeros, extra):
        value, gradients = jax.value_and_grad(loss)(weights, x, labels, extra)
        first = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, zeros, gradients)
        second = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, zeros, gradients)
        moved = jax.tree.map(lambda p, m, v: p - 3e-4 * m / (jnp.sqrt(v) + 1e-8), weights, first, second)
        return value, moved, first, second

    x = random.standard_normal((batch, length, width)).astype("f4")
    jax.eval_shape(lambda x: logits(weights, x, extra), x)  # draws the weights
    if not model.training:
        return logits, (weights, x, extra)
    labels, zeros = random.integers(CLASSES, size=batch, dtype="i4"), jax.tree.map(np.zeros_like, weights)
    return adam_step if model.size % 2 else momentum_step, (weights, x, labels, zeros, extra)
