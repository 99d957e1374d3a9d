# mypy: disable-error-code="import-not-found"
"""The cells of ../cells in JAX, with what does not depend on the state hoisted by hand."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.nn import log_sigmoid, selu, sigmoid

Array = Any
Arrays = tuple[Array, ...]


def scan(step: Callable[..., Arrays], states: Arrays, *sequences: Array, **options: bool) -> Arrays:
    """step(*states, *inputs) gives an output and the new states. So does this, for all steps."""

    def body(old: Arrays, inputs: Arrays) -> tuple[Arrays, Array]:
        output, *new = step(*old, *inputs)
        return tuple(new), output

    last, outputs = jax.lax.scan(body, states, sequences, **options)
    return (outputs, *last)


def chunk(x: Array, count: int) -> Any:
    return jnp.split(x, count, axis=-1)


def lerp(a: Array, b: Array, weight: Array) -> Array:
    return a + weight * (b - a)


def normalize(x: Array) -> Array:
    centred = x - x.mean(-1, keepdims=True)
    return centred * jax.lax.rsqrt((centred * centred).mean(-1, keepdims=True) + 1e-5)


def drop(x: Array, key: Array, p: float) -> Array:
    return jnp.where(jax.random.bernoulli(key, 1 - p, x.shape), x / (1 - p), 0)


def gru_gates(from_x: Array, from_h: Array, h: Array, act: Any = jnp.tanh) -> Array:
    (xr, xz, xn), (hr, hz, hn) = chunk(from_x, 3), chunk(from_h, 3)
    return lerp(act(xn + sigmoid(xr + hr) * hn), h, sigmoid(xz + hz))


def lstm_gates(gates: Array, c: Array) -> Arrays:
    """The output gate and the new cell."""
    i, f, g, o = chunk(gates, 4)
    return sigmoid(o), sigmoid(f) * c + sigmoid(i) * jnp.tanh(g)


def gru(x: Array, h: Array, *weights: Array, act: Any = jnp.tanh) -> Arrays:
    w_ih, w_hh, b_ih, b_hh = (weight.T for weight in weights)

    def step(h: Array, from_x: Array) -> Arrays:
        h = gru_gates(from_x, h @ w_hh + b_hh, h, act)
        return h, h

    return scan(step, (h,), x @ w_ih + b_ih)


def gru_selu(*arguments: Array) -> Arrays:
    return gru(*arguments, act=selu)


def lstm(x: Array, h: Array, c: Array, *weights: Array) -> Arrays:
    w_ih, w_hh, b_ih, b_hh = (weight.T for weight in weights)

    def step(h: Array, c: Array, from_x: Array) -> Arrays:
        o, c = lstm_gates(from_x + h @ w_hh, c)
        h = o * jnp.tanh(c)
        return h, h, c

    return scan(step, (h, c), x @ w_ih + (b_ih + b_hh))


def ln_lstm(x: Array, *weights: Array) -> Arrays:
    w_ih, w_hh, b, g_ih, g_hh, g_c, b_c = (weight.T for weight in weights)

    def step(h: Array, c: Array, from_x: Array) -> Arrays:
        o, c = lstm_gates(from_x + normalize(h @ w_hh) * g_hh, c)
        h = o * jnp.tanh(normalize(c) * g_c + b_c)
        return h, h, c

    zero = jnp.zeros((x.shape[1], len(w_hh)))
    return scan(step, (zero, zero), normalize(x @ w_ih) * g_ih + b)


def mingru_scan(z: Array, n: Array) -> Arrays:
    def step(h: Array, zt: Array, nt: Array) -> Arrays:
        h = lerp(h, nt, sigmoid(zt))
        return h, h

    return scan(step, (jnp.zeros(z.shape[1:]),), z, n)


def pointwise(a: Array, b: Array, r: Array) -> Arrays:
    return (selu(a + b * r),)


def cross_entropy(logits: Array, target: Array) -> Arrays:
    chosen = jnp.take_along_axis(logits, target[:, None], axis=1)[:, 0]
    return ((jax.nn.logsumexp(logits, axis=1) - chosen).mean(),)


def layer_norm(x: Array, weight: Array, bias: Array) -> Arrays:
    return (normalize(x) * weight + bias,)


def dropout(x: Array, seed: Array, p: float = 0.5) -> Arrays:
    return (drop(x, jax.random.key(seed), p),)


def gru_reset_before(x: Array, h: Array, w: Array, u: Array, b: Array) -> Arrays:
    u_rz, u_n = jnp.split(u.T, [2 * h.shape[1]], axis=1)

    def step(h: Array, from_x: Array) -> Arrays:
        (xr, xz, xn), (hr, hz) = chunk(from_x, 3), chunk(h @ u_rz, 2)
        h = lerp(jnp.tanh(xn + (sigmoid(xr + hr) * h) @ u_n), h, sigmoid(xz + hz))
        return h, h

    return scan(step, (h,), x @ w.T + b)


def gru_resets(x: Array, first: Array, h: Array, *weights: Array) -> Arrays:
    h_init, w_ih, w_hh, b_ih, b_hh = (weight.T for weight in weights)

    def step(h: Array, from_x: Array, begins: Array) -> Arrays:
        h = jnp.where(begins[:, None], h_init, h)
        h = gru_gates(from_x, h @ w_hh + b_hh, h)
        return h, h

    return scan(step, (h,), x @ w_ih + b_ih, first)


def gru_zoneout(
    x: Array, h: Array, *others: Array, p_zone: float = 0.15, p_drop: float = 0.25
) -> Arrays:
    w_ih, w_hh, b_ih, b_hh, seed = (other.T for other in others)
    mask_key, skip_key = jax.random.split(jax.random.key(seed))
    mask = drop(jnp.ones_like(h), mask_key, p_drop)

    def step(h: Array, from_x: Array, skips: Array) -> Arrays:
        h = jnp.where(skips, h, gru_gates(from_x, (mask * h) @ w_hh + b_hh, h))
        return h, h

    skips = jax.random.bernoulli(skip_key, p_zone, (len(x), *h.shape))
    return scan(step, (h,), x @ w_ih + b_ih, skips)


def indrnn(x: Array, w: Array, u: Array, b: Array) -> Arrays:
    bound = 2 ** (1 / len(x))
    u = jnp.clip(u, -bound, bound)

    def step(h: Array, from_x: Array) -> Arrays:
        h = jax.nn.relu(from_x + h * u)
        return h, h

    return scan(step, (jnp.zeros((x.shape[1], len(u))),), x @ w.T + b)


def mingru(x: Array, w: Array, b: Array) -> Arrays:
    return mingru_scan(*chunk(x @ w.T + b, 2))


def padded_lstm(x: Array, live: Array, weights: Arrays, reverse: bool) -> Arrays:
    w_ih, w_hh, b_ih, b_hh = (weight.T for weight in weights)

    def step(h: Array, c: Array, from_x: Array, on: Array) -> Arrays:
        o, new_c = lstm_gates(from_x + h @ w_hh, c)
        new_h = o * jnp.tanh(new_c)
        return jnp.where(on, new_h, 0), jnp.where(on, new_h, h), jnp.where(on, new_c, c)

    zero = jnp.zeros((x.shape[1], len(w_hh)))
    return scan(step, (zero, zero), x @ w_ih + (b_ih + b_hh), live, reverse=reverse)


def bilstm2(x: Array, lengths: Array, *weights: Array) -> Arrays:
    live = (jnp.arange(len(x))[:, None] < lengths)[..., None]
    states = []
    for at in (0, 8):
        ahead, h_ahead, _ = padded_lstm(x, live, weights[at : at + 4], reverse=False)
        back, h_back, _ = padded_lstm(x, live, weights[at + 4 : at + 8], reverse=True)
        x = jnp.concatenate((ahead, back), -1)
        states += [h_ahead, h_back]
    return x, jnp.stack(states)


def stabilized_gates(log_i: Array, f: Array, m: Array) -> Arrays:
    """xLSTM's gates to write and to keep, and its new stabiliser."""
    log_f = log_sigmoid(f) + m
    m = jnp.maximum(log_f, log_i)
    return jnp.exp(log_i - m), jnp.exp(log_f - m), m


def slstm(x: Array, w: Array, r: Array, b: Array) -> Arrays:
    (steps, batch, _), (heads, width, _) = x.shape, r.shape

    def step(h: Array, c: Array, n: Array, m: Array, from_x: Array) -> Arrays:
        log_i, f, z, o = chunk(from_x + jnp.einsum("bnd,nde->bne", h, r), 4)
        write, keep, m = stabilized_gates(log_i, f, m)
        c, n = keep * c + write * jnp.tanh(z), keep * n + write
        h = sigmoid(o) * c / n
        return h.reshape(batch, -1), h, c, n, m

    zero = jnp.zeros((batch, heads, width))
    from_x = (x @ w.T + b).reshape(steps, batch, heads, -1)
    return scan(step, (zero, zero, zero, zero - jnp.inf), from_x)[:1]


def mlstm(q: Array, k: Array, v: Array, i: Array, f: Array) -> Arrays:
    _, batch, heads, width = q.shape

    def step(c: Array, n: Array, m: Array, qt: Array, key: Array, vt: Array, *gates: Array) -> Any:
        write, keep, m = stabilized_gates(gates[0], gates[1], m)
        c = keep[..., None] * c + (write * vt)[..., None] * key[..., None, :]
        n = keep * n + write * key
        scale = jnp.maximum(abs((n * qt).sum(-1, keepdims=True)), jnp.exp(-m))
        return (c @ qt[..., None])[..., 0] / scale, c, n, m

    states = tuple(jnp.zeros((batch, heads, *last)) for last in ((width, width), (width,), (1,)))
    return scan(step, states, q, k / width**0.5, v, i[..., None], f[..., None])[:2]


def mamba(x: Array, delta: Array, a: Array, b: Array, c: Array, skip: Array, z: Array) -> Arrays:
    def step(h: Array, xt: Array, dt: Array, bt: Array, ct: Array) -> Arrays:
        h = jnp.exp(dt[..., None] * a) * h + (dt * xt)[..., None] * bt[:, None]
        return (h * ct[:, None]).sum(-1), h

    y, h = scan(step, (jnp.zeros((x.shape[1], *a.shape)),), x, jax.nn.softplus(delta), b, c)
    return (y + skip * x) * jax.nn.silu(z), h


def lif(x: Array, beta: Array) -> Arrays:
    threshold, slope, refractory = 1.0, 10.0, 2
    fire = jax.custom_jvp(lambda excess: (excess > 0).astype(excess.dtype))
    fire.defjvps(lambda tangent, _, excess: tangent / (1 + slope * abs(excess)) ** 2)

    def step(v: Array, rest: Array, xt: Array) -> Arrays:
        v = beta * v + xt * (rest == 0)
        spike = fire(v - threshold)
        v = v - threshold * jax.lax.stop_gradient(spike)
        return spike, v, jnp.where(spike > 0, refractory, jnp.maximum(rest - 1, 0))

    return scan(step, (jnp.zeros(x.shape[1:]), jnp.zeros(x.shape[1:], jnp.int32)), x)[:2]


def sru(x: Array, c: Array, w: Array, v: Array, b: Array) -> Arrays:
    def step(c: Array, xt: Array, from_x: Array) -> Arrays:
        candidate, xf, xr = chunk(from_x, 3)
        forget, reset = sigmoid(xf + v[0] * c + b[0]), sigmoid(xr + v[1] * c + b[1])
        c = lerp(candidate, c, forget)
        return lerp(xt, c, reset), c

    return scan(step, (c,), x, x @ w.T)


def biquad(x: Array, sections: Array, delays: Array) -> Arrays:
    def run_section(x: Array, section: Array, delay: Array) -> Arrays:
        b0, b1, b2, _, a1, a2 = section

        def step(near: Array, far: Array, xt: Array) -> Arrays:
            yt = b0 * xt + near
            return yt, b1 * xt - a1 * yt + far, b2 * xt - a2 * yt

        y, near, far = scan(step, tuple(delay), x)
        return jnp.stack((near, far)), y

    return scan(run_section, (x,), sections, delays)[::-1]


def gae(reward: Array, value: Array, done: Array) -> Arrays:
    gamma, decay = 0.99, 0.95

    def step(a: Array, r: Array, now: Array, following: Array, ends: Array) -> Arrays:
        a = r - now + gamma * jnp.where(ends, 0, following + decay * a)
        return a, a

    zero = jnp.zeros(reward.shape[1])
    advantages, _ = scan(step, (zero,), reward, value[:-1], value[1:], done, reverse=True)
    return advantages, advantages + value[:-1]
