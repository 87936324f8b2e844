"""Loops, slices and regular indices send no more than a plan by hand, on uneven shards too."""

import jax.numpy as jnp
import numpy as np
import pytest
from against_jax import check, normal
from jax import lax
from jax.sharding import PartitionSpec as P

import serrate

MESH = serrate.Mesh(x=4)
ROWS, ROW_BYTES = P("x"), 4 * 12


def sent(function, arguments, in_specs, out_specs):
    return check(function, arguments, in_specs, out_specs, MESH).bytes_sent


@pytest.mark.parametrize(("combine", "reduce"), [(jnp.add, jnp.sum), (jnp.maximum, jnp.max)])
def test_what_is_pending_in_each_trip_is_resolved_once(combine, reduce):
    def total(parts):
        return lax.scan(lambda x, part: (combine(x, reduce(part, 0)), None), jnp.ones(12), parts)[0]

    assert sent(total, (normal(5, 9, 12),), (P(None, "x"),), P()) == 1.5 * ROW_BYTES


def test_a_scatter_in_a_loop_is_resolved_once():
    def tally(ids):
        return lax.scan(lambda x, row: (x.at[row].add(2.0), None), jnp.ones(12), ids)[0]

    ids = np.arange(185, dtype="i4").reshape(5, 37) % 11
    assert sent(tally, (ids,), (P(None, "x"),), P()) == 1.5 * ROW_BYTES


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("rows", [41, 33])
def test_a_scan_over_split_rows_passes_its_carry(rows, reverse):
    def decay(x):
        return lax.scan(lambda h, row: (jnp.sin(h) + row, h), jnp.ones(12), x, reverse=reverse)[1]

    assert sent(decay, (normal(rows, 12),), (ROWS,), ROWS) <= 4 * ROW_BYTES


def test_slices_of_a_split_batch_move_once():
    def total(x):
        parts = x.reshape(4, 40, 12)
        return lax.scan(lambda s, part: (s + part.T @ part, None), jnp.zeros((12, 12)), parts)[0]

    assert sent(total, (normal(160, 12),), (ROWS,), P()) <= (30 + 1.5 * 12) * ROW_BYTES


@pytest.mark.parametrize(
    ("function", "halo"),
    [
        (lambda x: x.at[2:-1].set(x[:-3] * x[3:]), 3),
        (
            lambda x: (
                jnp.concatenate([jnp.ones((1, 12)), x[:-1]]) * jnp.pad(x[:-1], ((1, 0), (0, 0)))
            ),
            1,
        ),
        (lambda x: jnp.diff(jnp.pad(x, ((1, 1), (0, 0)), "reflect"), 2, 0), 4),
        (lambda x: x[jnp.arange(43)[::-1]][::-1], 22),
    ],
)
def test_regular_reads_and_writes_are_no_lookups(function, halo):
    plan = check(function, (normal(43, 12),), (ROWS,), ROWS, MESH)
    assert {x.kind for x in plan.collectives} <= {"exchange"}
    assert plan.bytes_sent <= halo * ROW_BYTES


def test_indices_that_follow_the_rows_move_nothing():
    def pick(x, columns):
        return x[jnp.arange(120) // 3], x[jnp.arange(40), columns]

    assert (
        sent(pick, (normal(40, 12), np.arange(40, dtype="i4") % 7), (ROWS, ROWS), (ROWS, ROWS)) == 0
    )


def test_a_fused_projection_moves_its_weight():
    def gated(x, weight):
        gate, value = jnp.split(x @ weight, 2, 1)
        return jnp.tanh(gate) * value

    columns = P(None, "x")
    assert sent(gated, (normal(500, 12), normal(12, 40)), (P(), columns), columns) <= 10 * ROW_BYTES


def test_sorts():
    def order(x):
        return jnp.sort(x), jnp.argsort(x, descending=True), lax.top_k(x, 4)

    x = normal(20001).round(1)
    assert "route" in {y.kind for y in check(order, (x,), (ROWS,), None, MESH).collectives}
