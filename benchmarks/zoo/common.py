"""The architectures that most people train."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, nn

from benchmarks.zoo.layers import as_image, attend, conv, dense, layer_norm, rms_norm


def perceptron(w, x, middle):
    for k in range(6):
        x = nn.relu(dense(w, f"layer{k}", x)) * 1.4
        x = middle(x) if k == 2 else x
    return x.mean(1)


def resnet(w, x, middle):
    def batch_norm(name, h):
        normal = nn.standardize(h.astype("f4"), (0, 1, 2), epsilon=1e-5).astype(h.dtype)
        return normal * (1 + w(name, h.shape[-1]))

    x = as_image(x)
    h = nn.relu(batch_norm("first_scale", conv(w, "first", x, x.shape[-1])))
    x = nn.relu(x + middle(conv(w, "second", h, x.shape[-1])))
    x = lax.reduce_window(x, -np.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
    return nn.relu(conv(w, "third", x, 2 * x.shape[-1])).mean((1, 2))


def convnext(w, x, middle):
    x = as_image(x)
    channels = x.shape[-1]
    for k in range(2):
        h = layer_norm(conv(w, f"depthwise{k}", x, channels, groups=channels))
        x = x + dense(w, f"down{k}", nn.gelu(dense(w, f"up{k}", h, 2 * channels)), channels)
        x = x if k else middle(x)
    return x.mean((1, 2))


def lstm(w, x, middle):
    width = x.shape[-1]
    kernel, bias = w("gates", 2 * width, 4 * width), w("gates_bias", 4 * width)

    def step(state, x):
        h, c = state
        i, f, g, o = jnp.split(jnp.concatenate([x, h], -1) @ kernel + bias, 4, -1)
        c = nn.sigmoid(f + 1) * c + middle(nn.sigmoid(i) * jnp.tanh(g))
        h = nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    start = jnp.zeros_like(x[:, 0])
    return lax.scan(step, (start, start), x.swapaxes(0, 1))[1].mean(0)


def gru(w, x, middle):
    width = x.shape[-1]
    kernel = w("hidden", width, 3 * width)

    def step(h, given):
        (xr, xz, xn), (hr, hz, hn) = jnp.split(given, 3, -1), jnp.split(h @ kernel, 3, -1)
        z = nn.sigmoid(xz + hz)
        return (1 - z) * middle(jnp.tanh(xn + nn.sigmoid(xr + hr) * hn)) + z * h, None

    return lax.scan(step, jnp.zeros_like(x[:, 0]), dense(w, "input", x, 3 * width).swapaxes(0, 1))[0]


def encoder(w, x, middle):
    """As BERT: layers written out, with the norm after each residual."""
    for k in range(2):
        q, key, v = (dense(w, f"{name}{k}", x).reshape(*x.shape[:2], 4, -1) for name in "qkv")
        x = layer_norm(x + attend(q, key, v, causal=False).reshape(x.shape))
        x = x if k else middle(layer_norm(x + dense(w, "down", nn.gelu(dense(w, "up", x)))))
    return x[:, 0]


def decoder(w, x, middle):
    """As LLaMA: a scan over layers, with rotary positions and a gated unit."""
    width, half = x.shape[-1], x.shape[-1] // 8
    angles = jnp.arange(x.shape[1])[:, None, None] * 10000.0 ** (-jnp.arange(half) / half)
    cos, sin = jnp.cos(angles).astype(x.dtype), jnp.sin(angles).astype(x.dtype)

    def rotated(t):
        a, b = jnp.split(t, 2, -1)
        return jnp.concatenate([a * cos - b * sin, a * sin + b * cos], -1)

    def layer(x, weights):
        qkv, gated, down = weights
        q, k, v = (t.reshape(*x.shape[:2], 4, -1) for t in jnp.split(rms_norm(x) @ qkv, 3, -1))
        x = x + middle(attend(rotated(q), rotated(k), v, causal=True).reshape(x.shape))
        gate, up = jnp.split(rms_norm(x) @ gated, 2, -1)
        return x + (nn.silu(gate) * up) @ down, None

    stacked = w("qkv", 4, width, 3 * width), w("gated", 4, width, 2 * width), w("down", 4, width, width)
    return rms_norm(lax.scan(layer, x, stacked)[0][:, -1])


def experts(w, x, middle):
    """Each token goes to the best two of four experts."""
    width = x.shape[-1]
    for k in range(2):
        gates, chosen = lax.top_k(nn.softmax((rms_norm(x) @ w(f"router{k}", width, 4)).astype("f4")), 2)
        weights = (nn.one_hot(chosen, 4) * (gates / gates.sum(-1, keepdims=True))[..., None]).sum(-2)
        h = nn.relu(jnp.einsum("btd,edf->btef", x, w(f"up{k}", 4, width, width)))
        x = x + jnp.einsum("btef,efd,bte->btd", h, w(f"down{k}", 4, width, width), weights.astype(x.dtype))
        x = x if k else middle(x)
    return x.mean(1)


def diffusion(w, x, middle):
    """Four deterministic sampling steps of a small U-Net."""
    x = as_image(x)
    channels = x.shape[-1]
    signal = jnp.linspace(0.3, 0.95, 5)

    def step(x, levels):
        now, then = levels.astype(x.dtype)
        time = dense(w, "time", jnp.sin(now * jnp.arange(channels, dtype=x.dtype)))
        skip = nn.silu(conv(w, "in", x, channels) + time)
        low = middle(nn.silu(layer_norm(conv(w, "down", skip, channels, stride=2))))
        noise = conv(w, "out", skip + low.repeat(2, 1).repeat(2, 2), channels)
        clean = (x - jnp.sqrt(1 - now) * noise) / jnp.sqrt(now)
        return jnp.sqrt(then) * clean + jnp.sqrt(1 - then) * noise, None

    return lax.scan(step, x, jnp.stack([signal[:-1], signal[1:]], 1))[0].mean((1, 2))


def solver(w, x, middle):
    """Ridge regression by conjugate gradients."""
    features = middle(jnp.tanh(dense(w, "features", x)))
    gram = jnp.einsum("btd,bte->bde", features, features) / x.shape[1] + jnp.eye(x.shape[-1], dtype=x.dtype)

    def step(state, _):
        solution, residual, direction = state
        image, size = jnp.einsum("bde,be->bd", gram, direction), (residual * residual).sum(-1, keepdims=True)
        length = size / (direction * image).sum(-1, keepdims=True)
        residual = residual - length * image
        turn = (residual * residual).sum(-1, keepdims=True) / size
        return (solution + length * direction, residual, residual + turn * direction), None

    return lax.scan(step, (jnp.zeros_like(x[:, 0]), x[:, 0], x[:, 0]), length=6)[0][0]


def neural_ode(w, x, middle):
    def slope(y):
        return dense(w, "out", middle(jnp.tanh(dense(w, "in", y))))

    def midpoint(_, y):
        return y + 0.125 * slope(y + 0.0625 * slope(y))

    return lax.fori_loop(0, 8, midpoint, x).mean(1)


def graph_network(w, x, middle):
    nodes = x.reshape(-1, x.shape[-1])
    senders, receivers = np.random.default_rng(0).integers(len(nodes), size=(2, 3 * len(nodes)))
    for k in range(2):
        messages = nn.leaky_relu(dense(w, f"message{k}", nodes[senders] - nodes[receivers]))
        nodes = layer_norm(nodes + jax.ops.segment_sum(messages, receivers, len(nodes)))
        nodes = nodes if k else middle(nodes)
    return nodes.reshape(x.shape).max(1)


def state_space(w, x, middle):
    """A gated linear recurrence, with dropout."""
    decay = -nn.softplus(dense(w, "decay", x).astype("f4")) / 8
    total = jnp.cumsum(decay, 1)
    h = middle((jnp.exp(total) * jnp.cumsum(jnp.exp(-total) * x, 1)).astype(x.dtype))
    h = jnp.where(jax.random.bernoulli(jax.random.key(1), 0.9, h.shape), h / 0.9, 0)
    return dense(w, "out", h * nn.silu(dense(w, "gate", x))).mean(1)


ARCHITECTURES = (
    *(perceptron, resnet, convnext, lstm, gru, encoder, decoder, experts),
    *(diffusion, solver, neural_ode, graph_network, state_space),
)
