"""What the zoo's architectures are built from."""

import jax.numpy as jnp
from jax import lax, nn


def layer_norm(x):
    wide = x.astype("f4")
    return nn.standardize(wide, epsilon=1e-5).astype(x.dtype)


def rms_norm(x):
    wide = x.astype("f4")
    return (wide * lax.rsqrt(jnp.mean(wide * wide, -1, keepdims=True) + 1e-6)).astype(x.dtype)


def dense(w, name, x, outputs=None):
    outputs = outputs or x.shape[-1]
    return x @ w(name, x.shape[-1], outputs) + w(f"{name}_bias", outputs)


def conv(w, name, x, outputs, stride=1, groups=1):
    kernel = w(name, 3, 3, x.shape[-1] // groups, outputs)
    layout = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(
        x, kernel, (stride, stride), "SAME", dimension_numbers=layout, feature_group_count=groups
    )


def as_image(x):
    side = round(x.shape[1] ** 0.5)
    return x.reshape(len(x), side, side, -1)[..., : x.shape[-1] // 2]


def attend(q, k, v, causal):
    scores = jnp.einsum("bthd,bshd->bhts", q, k) / q.shape[-1] ** 0.5
    if causal:
        scores = jnp.where(jnp.tri(q.shape[1], dtype=bool), scores, jnp.finfo(scores.dtype).min)
    return jnp.einsum("bhts,bshd->bthd", nn.softmax(scores), v)
