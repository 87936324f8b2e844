"""The corpus programs, written in JAX with the annotations a user would give."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import jagged
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

# One entry per dimension: the mesh axes that split it, major to minor.
Spec = tuple[tuple[str, ...], ...]
Constrain = Callable[[Array, Spec], Array]
Weights = dict[str, Array]

LEARNING_RATE = 0.1


def spec(text: str) -> Spec:
    """Parses "data - x+y": one word per dimension, "-" for an unsplit one."""
    return tuple(() if word == "-" else tuple(word.split("+")) for word in text.split())


@dataclass(frozen=True)
class Argument:
    """A program input, its sharding, and the distribution it is drawn from.

    JAX can only split jagged values evenly. With `by_rows`, Serrate is left to infer their cut.
    """

    name: str
    shape: tuple[int, ...]
    dtype: str
    spec: Spec
    draw: dict[str, Any]
    by_rows: bool = False


@dataclass(frozen=True)
class Program:
    """A function of named arrays; `pinned` maps result positions to shardings."""

    mesh: dict[str, int]
    arguments: Sequence[Argument]
    body: Callable[[Weights, Constrain], Sequence[Array]]
    pinned: dict[int, Spec] = field(default_factory=dict)
    results_by_rows: bool = False


@dataclass(frozen=True)
class Sizes:
    """Problem sizes. The defaults are small enough to run with naive loops."""

    layers: int = 2
    batch: int = 4
    sequence: int = 24
    width: int = 64
    heads: int = 8
    kv_heads: int = 4
    hidden: int = 256
    vocabulary: int = 160
    rows: int = 128
    image: int = 12
    channels: int = 16
    segments: int = 32
    mean_length: int = 5
    max_length: int = 12
    features: int = 8


REALISTIC = Sizes(
    batch=32,
    sequence=2048,
    width=4096,
    heads=32,
    kv_heads=8,
    hidden=16384,
    vocabulary=50304,
    rows=65536,
    image=56,
    channels=256,
    segments=4096,
    mean_length=50,
    max_length=200,
    features=128,
)


def positional(program: Program, constrain: Constrain) -> Callable[..., tuple[Array, ...]]:
    names = [argument.name for argument in program.arguments]

    def main(*values: Array) -> tuple[Array, ...]:
        return tuple(program.body(dict(zip(names, values, strict=True)), constrain))

    return main


def draw(argument: Argument, rng: np.random.Generator) -> np.ndarray:
    values: np.ndarray
    match argument.draw:
        case {"kind": "normal", "mean": mean, "scale": scale}:
            values = rng.normal(mean, scale, argument.shape)
        case {"kind": "integers", "low": low, "high_exclusive": high}:
            values = rng.integers(low, high, argument.shape)
        case {"kind": "partition", "total": total}:
            values = rng.multinomial(total, rng.dirichlet(np.ones(argument.shape)))
        case _:
            raise ValueError(f"unknown distribution: {argument.draw}")
    return values.astype(argument.dtype)


def normal(
    name: str, shape: tuple[int, ...], layout: str, scale: float = 1.0, mean: float = 0.0
) -> Argument:
    draw = {"kind": "normal", "mean": mean, "scale": scale}
    return Argument(name, shape, "float32", spec(layout), draw)


def matrix(name: str, shape: tuple[int, ...], layout: str) -> Argument:
    return normal(name, shape, layout, scale=shape[-2] ** -0.5)


def gain(name: str, size: int) -> Argument:
    return normal(name, (size,), "-", scale=0.1, mean=1.0)


def integers(name: str, shape: tuple[int, ...], layout: str, high: int) -> Argument:
    draw = {"kind": "integers", "low": 0, "high_exclusive": high}
    return Argument(name, shape, "int32", spec(layout), draw)


def scoped(values: Weights, prefix: str) -> Weights:
    return {k.removeprefix(prefix): v for k, v in values.items() if k.startswith(prefix)}


def unconstrained(x: Array, _spec: Spec | None = None) -> Array:
    return x


def layer_norm(x: Array, scale: Array, bias: Array) -> Array:
    centered = x - x.mean(-1, keepdims=True)
    variance = (centered * centered).mean(-1, keepdims=True)
    return centered * lax.rsqrt(variance + 1e-5) * scale + bias


def rms_norm(x: Array, scale: Array) -> Array:
    return x * lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5) * scale


def split_heads(x: Array, heads: int) -> Array:
    return x.reshape(*x.shape[:2], heads, -1).transpose(0, 2, 1, 3)


def causal_attention(q: Array, k: Array, v: Array) -> Array:
    """Attends over [batch, head, position, depth] and merges the heads."""
    batch, _, length, depth = q.shape
    scores = q @ k.transpose(0, 1, 3, 2) / math.sqrt(depth)
    visible = jnp.arange(length)[:, None] >= jnp.arange(length)[None, :]
    mixed = jax.nn.softmax(jnp.where(visible, scores, -1e9)) @ v
    return mixed.transpose(0, 2, 1, 3).reshape(batch, length, -1)


def mlp_weights(s: Sizes) -> list[Argument]:
    return [
        matrix("w_up", (s.width, s.hidden), "- model"),
        normal("b_up", (s.hidden,), "model", 0.1),
        matrix("w_down", (s.hidden, s.width), "model -"),
        normal("b_down", (s.width,), "-", 0.1),
    ]


def mlp(x: Array, w: Weights) -> Array:
    return jax.nn.gelu(x @ w["w_up"] + w["b_up"]) @ w["w_down"] + w["b_down"]


def block_weights(s: Sizes) -> list[Argument]:
    return [
        gain("norm1_scale", s.width),
        normal("norm1_bias", (s.width,), "-", 0.1),
        *(matrix(n, (s.width, s.width), "- model") for n in ("wq", "wk", "wv")),
        matrix("wo", (s.width, s.width), "model -"),
        gain("norm2_scale", s.width),
        normal("norm2_bias", (s.width,), "-", 0.1),
        *mlp_weights(s),
    ]


def block(
    x: Array,
    w: Weights,
    heads: int,
    enter: Callable[[Array], Array] = unconstrained,
    leave: Callable[[Array], Array] = unconstrained,
) -> Array:
    """A pre-norm GPT block. `enter` and `leave` wrap each of its two branches."""
    h = enter(layer_norm(x, w["norm1_scale"], w["norm1_bias"]))
    q, k, v = (split_heads(h @ w[n], heads) for n in ("wq", "wk", "wv"))
    x = x + leave(causal_attention(q, k, v) @ w["wo"])
    h = enter(layer_norm(x, w["norm2_scale"], w["norm2_bias"]))
    return x + leave(mlp(h, w))


def training_step(
    mesh: dict[str, int],
    data: Sequence[Argument],
    weights: Sequence[Argument],
    loss: Callable[[Weights], Array],
) -> Program:
    """Returns the loss, then each weight after an SGD step in its own sharding."""

    def body(values: Weights, _: Constrain) -> list[Array]:
        trained = {a.name: values[a.name] for a in weights}
        value, grads = jax.value_and_grad(lambda w: loss(values | w))(trained)
        return [value, *(w - LEARNING_RATE * grads[n] for n, w in trained.items())]

    pinned = {i: a.spec for i, a in enumerate(weights, start=1)}
    return Program(mesh, [*data, *weights], body, pinned)


def transpose_chain(_: Sizes) -> Program:
    def body(w: Weights, _: Constrain) -> list[Array]:
        h = jnp.tanh(w["x"].transpose(0, 2, 3, 1)).transpose(3, 1, 0, 2)
        return [(h * h).transpose(1, 0, 3, 2)]

    return Program({"x": 2, "y": 2}, [normal("x", (4, 6, 8, 10), "x y - -")], body)


def split_axis(_: Sizes) -> Program:
    """Reshapes 8 rows on 4 devices to 2 x 4, so that each new dimension takes half the axis."""

    def body(w: Weights, _: Constrain) -> list[Array]:
        h = w["x"].reshape(2, 4, 6) * w["scale"][:, None, None]
        return [jnp.tanh(h).reshape(8, 6)]

    arguments = [normal("x", (8, 6), "x -"), normal("scale", (2,), "-")]
    return Program({"x": 4}, arguments, body, {0: spec("x -")})


def megatron_mlp(s: Sizes) -> Program:
    x = normal("x", (s.rows, s.width), "- -")
    return Program({"model": 4}, [x, *mlp_weights(s)], lambda w, _: [mlp(w["x"], w)])


def gpt_block(s: Sizes) -> Program:
    x = normal("x", (s.batch, s.sequence, s.width), "data - -")
    return Program(
        {"data": 2, "model": 2},
        [x, *block_weights(s)],
        lambda w, _: [block(w["x"], w, s.heads)],
    )


def sequence_parallel_block(s: Sizes) -> Program:
    split, whole = spec("data model -"), spec("data - -")

    def body(w: Weights, constrain: Constrain) -> list[Array]:
        def enter(h: Array) -> Array:
            return constrain(constrain(h, split), whole)

        return [block(w["x"], w, s.heads, enter, lambda h: constrain(h, split))]

    x = normal("x", (s.batch, s.sequence, s.width), "data model -")
    return Program({"data": 2, "model": 4}, [x, *block_weights(s)], body, {0: split})


def rotate(x: Array) -> Array:
    """Applies rotary position embedding to [batch, head, position, depth]."""
    length, half = x.shape[2], x.shape[3] // 2
    frequency = 10000.0 ** (-jnp.arange(half, dtype=x.dtype) / half)
    angle = jnp.arange(length, dtype=x.dtype)[:, None] * frequency
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    low, high = x[..., :half], x[..., half:]
    return jnp.concatenate([low * cos - high * sin, high * cos + low * sin], axis=-1)


def llama_block(s: Sizes) -> Program:
    def body(w: Weights, _: Constrain) -> list[Array]:
        h = rms_norm(w["x"], w["norm1"])
        q = rotate(split_heads(h @ w["wq"], s.heads))
        k = rotate(split_heads(h @ w["wk"], s.kv_heads))
        v = split_heads(h @ w["wv"], s.kv_heads)
        k, v = (jnp.repeat(t, s.heads // s.kv_heads, axis=1) for t in (k, v))
        x = w["x"] + causal_attention(q, k, v) @ w["wo"]
        h = rms_norm(x, w["norm2"])
        return [x + (jax.nn.silu(h @ w["w_gate"]) * (h @ w["w_up"])) @ w["w_down"]]

    kv_width = s.width // s.heads * s.kv_heads
    arguments = [
        normal("x", (s.batch, s.sequence, s.width), "data - -"),
        gain("norm1", s.width),
        matrix("wq", (s.width, s.width), "- model"),
        matrix("wk", (s.width, kv_width), "- model"),
        matrix("wv", (s.width, kv_width), "- model"),
        matrix("wo", (s.width, s.width), "model -"),
        gain("norm2", s.width),
        matrix("w_gate", (s.width, s.hidden), "- model"),
        matrix("w_up", (s.width, s.hidden), "- model"),
        matrix("w_down", (s.hidden, s.width), "model -"),
    ]
    return Program({"data": 2, "model": 4}, arguments, body)


def fsdp_mlp_train(s: Sizes) -> Program:
    data = [normal(n, (s.rows, s.width), "data -") for n in ("x", "target")]
    weights = [
        matrix("w_up", (s.width, s.hidden), "data -"),
        normal("b_up", (s.hidden,), "data", 0.1),
        matrix("w_down", (s.hidden, s.width), "data -"),
        normal("b_down", (s.width,), "data", 0.1),
    ]
    return training_step(
        {"data": 4}, data, weights, lambda w: ((mlp(w["x"], w) - w["target"]) ** 2).mean()
    )


def gpt_train(s: Sizes, *, gather: bool = False) -> Program:
    """Looks tokens up by one-hot products, or by indexing if `gather` is set."""

    def loss(w: Weights) -> Array:
        if gather:
            x = w["embedding"][w["tokens"]]
        else:
            x = jax.nn.one_hot(w["tokens"], s.vocabulary) @ w["embedding"]
        x = x + w["positions"]
        for i in range(s.layers):
            x = block(x, scoped(w, f"layer{i}."), s.heads)
        x = layer_norm(x, w["final_scale"], w["final_bias"])
        log_p = jax.nn.log_softmax(x @ w["embedding"].T)
        if gather:
            return -jnp.take_along_axis(log_p, w["labels"][..., None], axis=-1).mean()
        return -(log_p * jax.nn.one_hot(w["labels"], s.vocabulary)).sum(-1).mean()

    shape = (s.batch, s.sequence)
    data = [integers(n, shape, "data -", s.vocabulary) for n in ("tokens", "labels")]
    weights = [
        normal("embedding", (s.vocabulary, s.width), "model -", 0.1),
        normal("positions", (s.sequence, s.width), "- -", 0.1),
        *(replace(a, name=f"layer{i}.{a.name}") for i in range(s.layers) for a in block_weights(s)),
        gain("final_scale", s.width),
        normal("final_bias", (s.width,), "-", 0.1),
    ]
    return training_step({"data": 2, "model": 4}, data, weights, loss)


def moe_layer(s: Sizes, *, pin_dispatch: bool = True) -> Program:
    """Top-1 routing with a capacity factor of 2; each batch row is one group."""
    experts = 8
    capacity = 2 * s.sequence // experts

    def body(w: Weights, constrain: Constrain) -> list[Array]:
        gates = jax.nn.softmax(w["x"] @ w["router"])
        chosen = jax.nn.one_hot(gates.argmax(-1), experts, dtype=jnp.int32)
        slot = jnp.cumsum(chosen, axis=1) * chosen - 1
        dispatch = jax.nn.one_hot(slot, capacity)
        if pin_dispatch:
            dispatch = constrain(dispatch, spec("expert - - -"))
        h = jnp.einsum("gsec,gsm->egcm", dispatch, w["x"])
        h = constrain(h, spec("expert - - -"))
        h = jax.nn.relu(jnp.einsum("egcm,emh->egch", h, w["w_up"]))
        h = jnp.einsum("egch,ehm->egcm", h, w["w_down"])
        return [jnp.einsum("gsec,egcm->gsm", dispatch * gates[..., None], h)]

    arguments = [
        normal("x", (s.batch, s.sequence, s.width), "expert - -"),
        matrix("router", (s.width, experts), "- -"),
        matrix("w_up", (experts, s.width, s.hidden // 2), "expert - -"),
        matrix("w_down", (experts, s.hidden // 2, s.width), "expert - -"),
    ]
    return Program({"expert": 4}, arguments, body, {0: spec("expert - -")})


def conv_net(s: Sizes) -> Program:
    def conv(x: Array, kernel: Array, stride: int) -> Array:
        layouts = ("NHWC", "HWIO", "NHWC")
        return lax.conv_general_dilated(
            x, kernel, (stride, stride), "SAME", dimension_numbers=layouts
        )

    def body(w: Weights, _: Constrain) -> list[Array]:
        h = jax.nn.relu(conv(w["images"], w["kernel1"], 1) + w["bias1"])
        h = lax.reduce_window(h, -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
        h = jax.nn.relu(conv(h, w["kernel2"], 2))
        return [h.reshape(s.batch, -1) @ w["classifier"]]

    c = s.channels
    arguments = [
        normal("images", (s.batch, s.image, s.image, 3), "data - - -"),
        normal("kernel1", (3, 3, 3, c), "- - - model", 27**-0.5),
        normal("bias1", (c,), "model", 0.1),
        normal("kernel2", (3, 3, c, 2 * c), "- - model -", (9 * c) ** -0.5),
        matrix("classifier", ((s.image // 4) ** 2 * 2 * c, 10), "- -"),
    ]
    return Program({"data": 2, "model": 2}, arguments, body)


def scan_layers(s: Sizes) -> Program:
    depth = 3
    stacked = [replace(a, shape=(depth, *a.shape), spec=((), *a.spec)) for a in mlp_weights(s)]

    def body(w: Weights, _: Constrain) -> list[Array]:
        layers = {a.name: w[a.name] for a in stacked}
        return [lax.scan(lambda x, layer: (x + mlp(x, layer), None), w["x"], layers)[0]]

    x = normal("x", (s.rows, s.width), "data -")
    return Program({"data": 2, "model": 2}, [x, *stacked], body)


def uneven_mlp(_: Sizes) -> Program:
    """Splits 7 rows in 2 and 30 columns in 4, which JAX allows only inside a jit."""

    def body(w: Weights, constrain: Constrain) -> list[Array]:
        h = constrain(w["x"] @ w["w_up"], spec("data model"))
        return [jax.nn.softmax(h) @ w["w_down"]]

    arguments = [
        normal("x", (7, 12), "- -"),
        matrix("w_up", (12, 30), "- -"),
        matrix("w_down", (30, 12), "- -"),
    ]
    return Program({"data": 2, "model": 4}, arguments, body)


def segment_lengths(s: Sizes) -> Argument:
    draw = {"kind": "partition", "total": s.segments * s.mean_length}
    return Argument("lengths", (s.segments,), "int32", spec("data"), draw)


def tokens(s: Sizes, name: str, width: int, *, by_rows: bool) -> Argument:
    return replace(normal(name, (s.segments * s.mean_length, width), "data -"), by_rows=by_rows)


def jagged_to_padded(s: Sizes, *, by_rows: bool) -> Program:
    def body(w: Weights, _: Constrain) -> list[Array]:
        offsets = jagged.complete_cumsum(w["lengths"])
        return [jagged.jagged_to_padded(w["values"], offsets, s.max_length)]

    arguments = [segment_lengths(s), tokens(s, "values", s.features, by_rows=by_rows)]
    return Program({"data": 8}, arguments, body, {0: spec("data - -")})


def padded_to_jagged(s: Sizes, *, by_rows: bool) -> Program:
    def body(w: Weights, _: Constrain) -> list[Array]:
        offsets = jagged.complete_cumsum(w["lengths"])
        return [jagged.padded_to_jagged(w["padded"], offsets, s.segments * s.mean_length)]

    padded = normal("padded", (s.segments, s.max_length, s.features), "data - -")
    return Program({"data": 8}, [segment_lengths(s), padded], body, {0: spec("data -")}, by_rows)


def hstu_layer(s: Sizes, mesh: dict[str, int]) -> Program:
    """Pointwise attention over each user's history; heads are split if there is a model axis."""
    width, heads = 4 * s.features, 4
    model = "model" if "model" in mesh else "-"

    def body(w: Weights, _: Constrain) -> list[Array]:
        offsets = jagged.complete_cumsum(w["lengths"])
        h = layer_norm(w["x"], w["norm_scale"], w["norm_bias"])
        u, q, k, v = (jax.nn.silu(h @ w[n]) for n in ("wu", "wq", "wk", "wv"))
        q, k, v = (
            split_heads(jagged.jagged_to_padded(t, offsets, s.max_length), heads) for t in (q, k, v)
        )
        visible = jnp.arange(s.max_length)[:, None] >= jnp.arange(s.max_length)[None, :]
        scores = jnp.where(visible, jax.nn.silu(q @ k.transpose(0, 1, 3, 2)) / s.max_length, 0.0)
        mixed = (scores @ v).transpose(0, 2, 1, 3).reshape(s.segments, s.max_length, width)
        attended = jagged.padded_to_jagged(mixed, offsets, w["x"].shape[0])
        return [w["x"] + (u * rms_norm(attended, w["gate_scale"])) @ w["wo"]]

    arguments = [
        segment_lengths(s),
        tokens(s, "x", width, by_rows=True),
        gain("norm_scale", width),
        normal("norm_bias", (width,), "-", 0.1),
        *(matrix(n, (width, width), f"- {model}") for n in ("wu", "wq", "wk", "wv")),
        gain("gate_scale", width),
        matrix("wo", (width, width), f"{model} -"),
    ]
    return Program(mesh, arguments, body, {0: spec("data -")}, results_by_rows=True)


def embedding_bag(s: Sizes) -> Program:
    """Sums each user's rows of a table that is split by row."""

    def body(w: Weights, _: Constrain) -> list[Array]:
        offsets = jagged.complete_cumsum(w["lengths"])
        return [jagged.jagged_to_padded(w["table"][w["ids"]], offsets, s.max_length).sum(1)]

    ids = integers("ids", (s.segments * s.mean_length,), "data", s.vocabulary)
    table = normal("table", (s.vocabulary, s.features), "model -")
    arguments = [segment_lengths(s), replace(ids, by_rows=True), table]
    return Program({"data": 2, "model": 4}, arguments, body, {0: spec("data -")})


PROGRAMS: dict[str, Callable[[Sizes], Program]] = {
    "transpose_chain": transpose_chain,
    "split_axis": split_axis,
    "megatron_mlp": megatron_mlp,
    "gpt_block": gpt_block,
    "llama_block": llama_block,
    "sequence_parallel_block": sequence_parallel_block,
    "fsdp_mlp_train": fsdp_mlp_train,
    "gpt_train": gpt_train,
    "gpt_train_gather": lambda sizes: gpt_train(sizes, gather=True),
    "moe_layer": moe_layer,
    "moe_layer_one_hint": lambda sizes: moe_layer(sizes, pin_dispatch=False),
    "conv_net": conv_net,
    "scan_layers": scan_layers,
    "uneven_mlp": uneven_mlp,
    "jagged_to_padded": lambda sizes: jagged_to_padded(sizes, by_rows=True),
    "jagged_to_padded_even": lambda sizes: jagged_to_padded(sizes, by_rows=False),
    "padded_to_jagged": lambda sizes: padded_to_jagged(sizes, by_rows=True),
    "padded_to_jagged_even": lambda sizes: padded_to_jagged(sizes, by_rows=False),
    "hstu_layer": lambda sizes: hstu_layer(sizes, {"data": 4}),
    "hstu_layer_split_heads": lambda sizes: hstu_layer(sizes, {"data": 2, "model": 2}),
    "embedding_bag": embedding_bag,
}
