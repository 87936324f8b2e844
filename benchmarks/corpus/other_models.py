"""Models of other kinds than those in `programs`, on other meshes."""

from __future__ import annotations

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax
from programs import (
    Constrain,
    Program,
    Sizes,
    Weights,
    gain,
    integers,
    matrix,
    normal,
    rms_norm,
    spec,
    training_step,
)


def spatial_unet(s: Sizes) -> Program:
    """An encoder and a decoder whose image is split both ways, so that each layer needs halos."""
    size, c = 12 * (s.image // 3), s.channels // 2

    def conv(x: Array, kernel: Array) -> Array:
        layouts = ("NHWC", "HWIO", "NHWC")
        return lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=layouts)

    def body(w: Weights, _: Constrain) -> list[Array]:
        fine = jax.nn.relu(conv(w["image"], w["down"]))
        h = lax.reduce_window(fine, -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
        h = conv(h, w["middle"])
        h = jax.nn.relu(h - h.mean((1, 2), keepdims=True))
        h = jnp.repeat(jnp.repeat(h, 2, axis=1), 2, axis=2)
        return [conv(jnp.concatenate([fine, h], axis=-1), w["up"])]

    arguments = [
        normal("image", (1, size, size, 3), "- rows columns -"),
        normal("down", (3, 3, 3, c), "- - - -", 27**-0.5),
        normal("middle", (5, 5, c, c), "- - - -", (25 * c) ** -0.5),
        normal("up", (3, 3, 2 * c, 2), "- - - -", (18 * c) ** -0.5),
    ]
    return Program({"rows": 3, "columns": 2}, arguments, body, {0: spec("- rows columns -")})


def lstm(s: Sizes) -> Program:
    """A recurrent layer whose four gates come from one matrix, split across the gates."""
    batch = 3 * s.batch

    def body(w: Weights, _: Constrain) -> list[Array]:
        def step(state: tuple[Array, Array], x: Array) -> tuple[tuple[Array, Array], Array]:
            h, c = state
            gates = jnp.concatenate([x, h], axis=-1) @ w["gates"] + w["bias"]
            enter, forget, candidate, leave = jnp.split(gates, 4, axis=-1)
            c = jax.nn.sigmoid(forget) * c + jax.nn.sigmoid(enter) * jnp.tanh(candidate)
            h = jax.nn.sigmoid(leave) * jnp.tanh(c)
            return (h, c), h

        zeros = jnp.zeros((batch, s.width))
        return [lax.scan(step, (zeros, zeros), w["x"])[1]]

    arguments = [
        normal("x", (s.sequence // 4, batch, s.width), "- data -"),
        matrix("gates", (2 * s.width, 4 * s.width), "- model"),
        normal("bias", (4 * s.width,), "model", 0.1),
    ]
    return Program({"data": 3, "model": 2}, arguments, body)


def mixer_train(s: Sizes) -> Program:
    """A step of MLP-Mixer on three axes: replicas, fully sharded weights and split layers."""

    def loss(w: Weights) -> Array:
        x = w["x"]
        h = rms_norm(x, w["token_norm"]).transpose(0, 2, 1)
        x = x + (jax.nn.gelu(h @ w["token_up"]) @ w["token_down"]).transpose(0, 2, 1)
        x = x + jax.nn.gelu(rms_norm(x, w["channel_norm"]) @ w["channel_up"]) @ w["channel_down"]
        log_p = jax.nn.log_softmax(x.mean(1) @ w["head"])
        return -(log_p * jax.nn.one_hot(w["labels"], 10)).sum(-1).mean()

    batch = 2 * s.batch
    data = [
        normal("x", (batch, s.sequence, s.width), "replica+fsdp - -"),
        integers("labels", (batch,), "replica+fsdp", 10),
    ]
    weights = [
        gain("token_norm", s.width),
        matrix("token_up", (s.sequence, s.width), "fsdp model"),
        matrix("token_down", (s.width, s.sequence), "model fsdp"),
        gain("channel_norm", s.width),
        matrix("channel_up", (s.width, s.hidden // 2), "fsdp model"),
        matrix("channel_down", (s.hidden // 2, s.width), "model fsdp"),
        matrix("head", (s.width, 10), "fsdp -"),
    ]
    return training_step({"replica": 2, "fsdp": 2, "model": 2}, data, weights, loss)


def decode_step(s: Sizes) -> Program:
    """One token of greedy decoding, with a cache split along the context and a split vocabulary."""
    depth = s.width // s.heads

    def body(w: Weights, _: Constrain) -> list[Array]:
        x = w["embedding"][w["tokens"]]
        q, k, v = ((x @ w[n]).reshape(s.batch, 1, s.heads, depth) for n in ("wq", "wk", "wv"))
        position = s.sequence // 2 + 1
        keys = lax.dynamic_update_slice(w["keys"], k, (0, position, 0, 0))
        values = lax.dynamic_update_slice(w["values"], v, (0, position, 0, 0))
        scores = jnp.einsum("bhd,bshd->bhs", q[:, 0], keys)
        weights = jax.nn.softmax(jnp.where(jnp.arange(s.sequence) <= position, scores, -1e9))
        x = x + jnp.einsum("bhs,bshd->bhd", weights, values).reshape(s.batch, -1) @ w["wo"]
        return [(x @ w["embedding"].T).argmax(-1), keys, values]

    cache = "- context model -"
    arguments = [
        integers("tokens", (s.batch,), "-", s.vocabulary),
        normal("embedding", (s.vocabulary, s.width), "context+model -", 0.3),
        *(normal(n, (s.batch, s.sequence, s.heads, depth), cache) for n in ("keys", "values")),
        *(matrix(n, (s.width, s.width), "- model") for n in ("wq", "wk", "wv")),
        matrix("wo", (s.width, s.width), "model -"),
    ]
    pinned = {0: spec("-"), 1: spec(cache), 2: spec(cache)}
    return Program({"context": 4, "model": 2}, arguments, body, pinned)


def graph_network(s: Sizes) -> Program:
    """Two rounds of message passing, with nodes and edges each split over five devices."""
    nodes, edges = 5 * s.segments // 2, 10 * s.segments

    def body(w: Weights, _: Constrain) -> list[Array]:
        h = w["nodes"]
        for layer in ("first", "second"):
            ends = jnp.concatenate([h[w["senders"]], h[w["receivers"]]], axis=-1)
            messages = jnp.tanh(ends @ w[layer])
            h = h + jnp.zeros_like(h).at[w["receivers"]].add(messages)
        return [h, jnp.cumsum(h.sum(-1))]

    width = 2 * s.features
    arguments = [
        normal("nodes", (nodes, width), "graph -"),
        *(integers(n, (edges,), "graph", nodes) for n in ("senders", "receivers")),
        *(matrix(n, (2 * width, width), "- -") for n in ("first", "second")),
    ]
    return Program({"graph": 5}, arguments, body, {0: spec("graph -"), 1: spec("graph")})


OTHER_MODELS: dict[str, Callable[[Sizes], Program]] = {
    "spatial_unet": spatial_unet,
    "lstm": lstm,
    "mixer_train": mixer_train,
    "decode_step": decode_step,
    "graph_network": graph_network,
}
