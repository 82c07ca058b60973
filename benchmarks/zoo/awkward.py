"""Architectures that are hard to judge: they quantize, sort, draw, or loop until they converge."""

import jax
import jax.numpy as jnp
from jax import lax, nn

from benchmarks.zoo.layers import dense, layer_norm, rms_norm


def mixer(w, x, middle):
    """Mixes tokens and then channels, and recomputes both for the gradient."""

    @jax.checkpoint
    def block(x, across, along):
        x = x + nn.hard_swish(layer_norm(x).swapaxes(1, 2) @ across).swapaxes(1, 2)
        return x + nn.elu(x @ along)

    for k in range(2):
        x = block(x, w(f"tokens{k}", x.shape[1], x.shape[1]), w(f"channels{k}", x.shape[2], x.shape[2]))
        x = x if k else middle(x)
    return x.mean(1)


def fourier(w, x, middle):
    """A neural operator, which keeps the lowest frequencies."""
    for k in range(2):
        spectrum = jnp.fft.rfft(x.astype("f4"), axis=1)[:, :6] * w(f"modes{k}", 6, x.shape[-1]).astype("f4")
        x = nn.gelu(jnp.fft.irfft(spectrum, x.shape[1], 1).astype(x.dtype) + dense(w, f"skip{k}", x), False)
        x = x if k else middle(x)
    return x.mean(1)


def quantized(w, x, middle):
    """Multiplies in 8-bit integers, and passes the gradient straight through."""

    def to_int8(t):
        scale = jnp.abs(t).max() / 127
        return jnp.clip(jnp.round(t / scale), -127, 127).astype("i1"), scale

    for k in range(3):
        kernel = w(f"layer{k}", x.shape[-1], x.shape[-1])
        (a, a_scale), (b, b_scale) = to_int8(x), to_int8(kernel)
        coarse = jnp.dot(a, b, preferred_element_type="i4").astype(x.dtype) * (a_scale * b_scale)
        fine = x @ kernel
        x = nn.relu6(fine + lax.stop_gradient(coarse - fine))
        x = middle(x) if k == 1 else x
    return x.mean(1)


def codebook(w, x, middle):
    """Replaces each vector with the nearest of 32."""
    codes, z = w("codes", 32, x.shape[-1]), middle(jnp.tanh(dense(w, "encode", x))) / 4
    nearest = codes[((codes * codes).sum(-1) - 2 * z @ codes.T).argmin(-1)]
    return dense(w, "decode", nn.mish(z + nearest)).mean(1)


def variational(w, x, middle):
    mean, log_variance = jnp.split(dense(w, "encode", nn.softplus(dense(w, "in", x))), 2, -1)
    z = middle(mean + jnp.exp(log_variance / 2) * jax.random.normal(jax.random.key(2), mean.shape, x.dtype))
    return nn.log_sigmoid(dense(w, "out", nn.selu(dense(w, "decode", z, x.shape[-1])))).mean(1)


def generation(w, x, middle):
    """Greedy decoding of six tokens, with a cache of keys."""
    _, length, width = x.shape
    words, project = w("words", 50, width), w("project", width, 2 * width)

    def step(state, place):
        h, cache = state
        query, key = jnp.split(rms_norm(h) @ project, 2, -1)
        cache = lax.dynamic_update_slice(cache, key[:, None], (0, place, 0))
        scores = jnp.einsum("bd,btd->bt", query, cache) / width**0.5
        seen = nn.softmax(jnp.where(jnp.arange(length) <= place, scores, -jnp.inf))
        out = h + middle(jnp.einsum("bt,btd->bd", seen, cache))
        return (words[(out @ words.T).argmax(-1)], cache), out

    return lax.scan(step, (x[:, 0], x), jnp.arange(length - 6, length))[1].mean(0)


def sinkhorn(w, x, middle):
    """Optimal transport between a sequence and its image."""
    y = dense(w, "image", x)
    cost = middle(((x[:, :, None] - y[:, None]) ** 2).mean(-1))

    def balance(_, plan):
        plan = plan - nn.logsumexp(plan, 1, keepdims=True)
        return plan - nn.logsumexp(plan, 2, keepdims=True)

    return (jnp.exp(lax.fori_loop(0, 10, balance, -2 * cost)) @ y)[:, 0]


def equilibrium(w, x, middle):
    """Iterates until nothing changes by more than a tolerance, so rounding may decide the trip count."""
    kernel, given = w("kernel", x.shape[-1], x.shape[-1]) / 3, middle(dense(w, "in", x))
    tolerance = 8 * float(jnp.finfo(x.dtype).eps)

    def going(state):
        z, before, count = state
        return (jnp.abs(z - before).max() > tolerance) & (count < 50)

    def step(state):
        return (
            jnp.tanh(state[0] @ lax.stop_gradient(kernel) + lax.stop_gradient(given)),
            state[0],
            state[2] + 1,
        )

    fixed = lax.while_loop(going, step, (x, jnp.zeros_like(x), 0))[0]
    return jnp.tanh(fixed @ kernel + given).mean(1)


def gaussian_process(w, x, middle):
    z = middle(jnp.tanh(dense(w, "features", x, 8))).astype("f4")
    kernel = jnp.exp(-((z[:, :, None] - z[:, None]) ** 2).sum(-1) / 2)
    factor = jnp.linalg.cholesky(kernel + 0.1 * jnp.eye(x.shape[1]))
    return lax.linalg.triangular_solve(factor, x.astype("f4"), left_side=True, lower=True)[:, -1].astype(
        x.dtype
    )


def switch(w, x, middle):
    """Sorts the tokens by their expert, and gives each of four experts an equal run of them."""
    tokens = x.reshape(-1, x.shape[-1])
    odds = nn.softmax(dense(w, "router", tokens, 4))
    order = jnp.argsort(odds.argmax(-1) + odds.max(-1).astype("f4") / 2)
    runs = middle(tokens[order].reshape(4, -1, x.shape[-1]) @ w("experts", 4, x.shape[-1], x.shape[-1]))
    spread = jnp.zeros_like(tokens).at[order].add(nn.silu(runs).reshape(tokens.shape))
    return (tokens + spread * odds.max(-1, keepdims=True)).reshape(x.shape).mean(1)


def radiance(w, x, middle):
    """Renders a ray through a field whose positions are encoded at high frequencies."""
    encoded = jnp.sin(x[..., :4, None] * 2 ** jnp.arange(x.shape[-1] // 16 + 4, dtype=x.dtype))
    h = middle(nn.relu(dense(w, "field", encoded.reshape(*x.shape[:2], -1), x.shape[-1])))
    opacity = -jnp.expm1(-nn.softplus(dense(w, "density", h, 1)) / 8)
    return (opacity * jnp.cumprod(1 - opacity, 1) * nn.sigmoid(dense(w, "colour", h))).sum(1)


def particles(w, x, middle):
    """Leapfrog steps of bodies that attract each other."""

    def step(state, _):
        place, speed = state
        apart = place[:, None] - place[:, :, None]
        pull = middle((apart * ((apart * apart).sum(-1, keepdims=True) + 0.1) ** -1.5).sum(2))
        speed = speed + 0.02 * pull
        return (place + 0.02 * speed, speed), None

    place, speed = lax.scan(step, tuple(jnp.split(dense(w, "start", x, 6), 2, -1)), length=12)[0]
    return (place * speed).reshape(len(x), -1)


def wavenet(w, x, middle):
    """Dilated causal convolutions, a transposed one, and a branch on the signal's level."""
    width, layout = x.shape[-1], ("NWC", "WIO", "NWC")
    for k in range(2):
        kernel = w(f"gated{k}", 2, width, 2 * width)
        h = lax.conv_general_dilated(x, kernel, (1,), [(2**k, 0)], None, (2**k,), layout)
        x = x + jnp.tanh(h[..., :width]) * nn.sigmoid(h[..., width:])
        x = x if k else middle(x)
    x = lax.conv_transpose(x, w("up", 3, width, width), (2,), "SAME", dimension_numbers=layout)
    return lax.cond(jnp.abs(x).mean() > 0.1, lambda x: jnp.log1p(jnp.abs(x)), jnp.negative, x).mean(1)


ARCHITECTURES = (
    *(mixer, fourier, quantized, codebook, variational, generation, sinkhorn),
    *(equilibrium, gaussian_process, switch, radiance, particles, wavenet),
)
