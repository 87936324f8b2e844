"""`flex_attention` against eager, and `varlen_attn` against a loop over its rows."""

import contextlib
import functools
import itertools
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from against_eager import (
    MESH,
    as_is,
    assert_matches,
    both_ways,
    copies,
    is_opaque,
    recorded,
    traces,
)
from torch import nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor
from torch.nn.attention import flex_attention as flex
from torch.nn.attention import varlen
from torch.nn.attention.flex_attention import and_masks, flex_attention, or_masks
from torch.nn.attention.varlen import varlen_attn
from torch.testing._internal.distributed.fake_pg import FakeStore
from torch.utils.checkpoint import checkpoint

import serrate

pytestmark = pytest.mark.filterwarnings("ignore:flex_attention called", "ignore:return_lse")
DOCUMENTS, PREFIXES = torch.tensor([0, 0, 1, 1, 1]), torch.tensor([0, 4, 2])
SLOPES, FEATURES = torch.tensor([1, 0.5, 0.25, 0.125]), torch.linspace(-1, 1, 15).view(5, 3)


def randoms(*shapes):
    generator = torch.Generator().manual_seed(0)
    return tuple(torch.randn(shape, generator=generator) for shape in shapes)


# Neither the batch nor the positions split evenly.
QKV = randoms((3, 4, 5, 2), (3, 2, 5, 2), (3, 2, 5, 3))


def import_three(function, placement="S(0), S(1)"):
    return serrate.from_torch(lambda *x: function(*x), QKV, MESH, {"x.0": placement})


def with_gradients(function, *weights):
    def step(*arguments):
        inputs = [x.detach().requires_grad_() for x in arguments[:3]]
        results = function(*inputs, *arguments[3:])
        loss = sum(x.nan_to_num(neginf=0).sin().sum() for x in results)
        return [x.detach() for x in results], torch.autograd.grad(loss, [*inputs, *weights])

    return step


def with_eager_backward():
    """Eager's formula runs on the CPU, though `flex_attention` refuses to go there."""
    return mock.patch.object(flex, "_validate_device", lambda *_: None)


def block_mask(mask_mod, batch=None, length=5):
    return flex.create_block_mask(mask_mod, batch, None, length, length, "cpu", BLOCK_SIZE=2)


def causal(b, h, q, k):
    return k <= q


def earlier(b, h, q, k):
    return k < q


def in_document(ids):
    return lambda b, h, q, k: ids[q] == ids[k]


def capped_alibi(score, b, h, q, k):
    return 2 * torch.tanh(score / 2) + SLOPES[h] * (k - q)


def with_rows_of_features(score, b, h, q, k):
    """On broadcast positions, this sum would run over them too."""
    return score + (FEATURES[q] * FEATURES[k]).sum() + FEATURES[q, 1] + FEATURES[k][2]


PREFIX_LM = or_masks(causal, lambda b, h, q, k: k < PREFIXES[b])
WINDOW = and_masks(earlier, lambda b, h, q, k: q - k < 2, in_document(DOCUMENTS))


@pytest.mark.parametrize(
    ("score_mod", "mask_mod", "way", "placement"),
    [
        (None, None, as_is, "S(0), S(1)"),
        (capped_alibi, PREFIX_LM, as_is, "S(2), S(1)"),
        (capped_alibi, WINDOW, recorded, "S(0), S(2)"),
        (with_rows_of_features, WINDOW, as_is, "S(2), S(2)"),
    ],
)
def test_flex_attention(score_mod, mask_mod, way, placement):
    mask = mask_mod and block_mask(mask_mod, batch=3)

    def attend(q, k, v):
        wanted = flex.AuxRequest(lse=True)
        return flex_attention(q, k, v, score_mod, mask, 0.3, True, return_aux=wanted)

    program = import_three(way(attend), placement)
    assert_matches(program, attend, *QKV)
    assert traces(program) == 1 and not is_opaque(program)


def test_gradients_with_a_learned_bias_and_queries_without_keys():
    table, mask = randoms((4, 9))[0].requires_grad_(), block_mask(earlier)

    def score_mod(score, b, h, q, k):
        # Its slope is NaN where it is masked.
        return score * (q - k).sqrt() + table[h, q - k]

    def attend(q, k, v):
        return flex_attention(q, k, v, score_mod, mask, enable_gqa=True, return_lse=True)

    with with_eager_backward():
        expected = with_gradients(attend, table)(*QKV)
    for function in (attend, functools.partial(checkpoint, attend, use_reentrant=False)):
        program = import_three(with_gradients(function, table), "S(0), S(2)")
        torch.testing.assert_close(program(*QKV), expected)
    assert table.grad is None


@both_ways
def test_a_mask_that_is_made_inside_leaves_no_lists_of_blocks(way):
    def attend(q, ids):
        return flex_attention(q, q, q, block_mask=block_mask(in_document(ids)))

    program = serrate.from_torch(way(attend), (QKV[0], DOCUMENTS), MESH, dynamic_shapes={})
    assert_matches(program, attend, QKV[0], torch.tensor([0, 1, 1, 2, 2]))
    assert "xi32>" not in program.mlir("normalize")


def test_a_mask_that_is_made_inside_and_returned_has_its_lists():
    def lists(ids):
        return block_mask(in_document(ids)).as_tuple()[2:10]

    assert_matches(serrate.from_torch(recorded(lists), (DOCUMENTS,), MESH), lists, DOCUMENTS)


@both_ways
def test_a_mask_as_an_argument_counts_for_its_mask_mod_alone(way):
    def attend(q, mask):
        return flex_attention(q, q, q, block_mask=mask)

    program = serrate.from_torch(way(attend), (QKV[0], block_mask(in_document(DOCUMENTS))), MESH)
    other, without_blocks = block_mask(in_document(DOCUMENTS.flip(0))), block_mask(causal)
    without_blocks.kv_num_blocks.zero_()
    for mask in (other, without_blocks):
        torch.testing.assert_close(program(QKV[0], mask), attend(QKV[0], mask))


class FlexLayer(nn.Module):
    def __init__(self, attend=flex_attention):
        super().__init__()
        self.projection, self.slopes = nn.Linear(4, 12), nn.Parameter(torch.tensor([0.5, 0.1]))
        self.attend, self.mask = attend, block_mask(causal)

    def forward(self, x):
        q, k, v = self.projection(x).view(-1, 5, 3, 2, 2).permute(2, 0, 3, 1, 4)
        heads = self.attend(q, k, v, lambda s, b, h, i, j: s + self.slopes[h] * (j - i), self.mask)
        return heads.transpose(1, 2).view(x.shape)


def test_a_training_step_with_a_compiled_flex_attention():
    def step(model, x):
        model(x).square().sum().backward()

    (x,), ours = randoms((3, 5, 4)), FlexLayer(torch.compile(flex_attention, backend="eager"))
    theirs = FlexLayer()
    theirs.load_state_dict(ours.state_dict())
    program = serrate.from_torch(step, (ours, x), MESH, {"x": "S(0), S(1)"})
    program(ours, x)
    with with_eager_backward():
        step(theirs, x)
    torch.testing.assert_close(*([w.grad for w in m.parameters()] for m in (ours, theirs)))
    assert traces(program) == 1


def test_autocast_and_keys_that_the_batch_shares():
    mask = block_mask(causal, batch=3)

    def attend(q, k, v):
        with torch.autocast("cpu"):
            return flex_attention(q, k[:1], v[:1], block_mask=mask, enable_gqa=True)

    assert_matches(import_three(recorded(attend)), attend, *QKV, tolerance=1e-2)


def test_a_mask_of_the_wrong_size_is_refused():
    mask = block_mask(causal, length=4)
    with pytest.raises(serrate.Error, match="block_mask was created for"):
        import_three(lambda q, k, v: flex_attention(q, k, v, block_mask=mask, enable_gqa=True))


def offsets_of(*lengths):
    return torch.tensor([0, *itertools.accumulate(lengths)], dtype=torch.int32)


PACKED = randoms((9, 4, 2), (9, 2, 2), (9, 2, 2))
ROWS, OTHER_ROWS = offsets_of(3, 0, 4, 1, 1), offsets_of(1, 2, 0, 4, 2)


def row_by_row(q, k, v, rows, key_rows, *_, window_size=(-1, -1), scale=None, **options):
    results, sums = [], []
    for row in range(len(rows) - 1):
        queries = q[rows[row] : rows[row + 1]].transpose(0, 1)
        used = options["seqused_k"][row] if "seqused_k" in options else None
        keys, values = (
            x[key_rows[row] : key_rows[row + 1]][:used].transpose(0, 1).repeat_interleave(2, 0)
            for x in (k, v)
        )
        is_kept = torch.ones(queries.shape[1], keys.shape[1], dtype=torch.bool)
        shift, (left, right) = keys.shape[1] - queries.shape[1], window_size
        is_kept = is_kept if left < 0 else is_kept.triu(shift - left)
        is_kept = is_kept if right < 0 else is_kept.tril(shift + right)
        scores = (queries @ keys.mT * (scale or 2**-0.5)).masked_fill(~is_kept, -torch.inf)
        results.append(scores.softmax(-1).masked_fill(~is_kept, 0) @ values)
        sums.append(scores.detach().logsumexp(-1))
    return torch.cat(results, 1).transpose(0, 1), torch.cat(sums, 1)


def packed_attention(*arguments, **options):
    wanted = varlen.AuxRequest(lse=True)
    return varlen_attn(*arguments, return_aux=wanted, enable_gqa=True, **options)


@pytest.mark.parametrize(
    ("options", "rows", "compiling"),
    [
        ({"window_size": (-1, 0)}, [ROWS], {"hardware": "host", "dynamic_shapes": {}}),
        ({"window_size": (1, 1), "scale": 0.3}, [ROWS, OTHER_ROWS], {}),
    ],
)
def test_varlen_attn_and_its_gradients(options, rows, compiling):
    def step_of(attend):
        return with_gradients(
            lambda q, k, v, *rows: attend(q, k, v, rows[0], rows[-1], 4, 5, **options)
        )

    placements = {f"arguments.{3 + at}": "S(0), S(0)" for at in range(len(rows))}
    step = step_of(packed_attention)
    program = serrate.from_torch(step, (*PACKED, *rows), MESH, placements, **compiling)
    assert_matches(program, step_of(row_by_row), *PACKED, *rows)
    assert not is_opaque(program)
    assert not [x for x in program.plan().collectives if "f32" in str(x.types)]


@both_ways
def test_varlen_attn_with_a_width_from_the_data(way):
    def attend(q, k, v, rows):
        width = rows.diff().max().item()
        return packed_attention(q, k, v, rows, rows, width, width)

    program = serrate.from_torch(way(attend), (*PACKED, ROWS), MESH)
    for rows in (ROWS, offsets_of(0, 9, 0)):
        torch.testing.assert_close(program(*PACKED, rows), row_by_row(*PACKED, rows, rows))


def test_varlen_attn_out_on_a_cache_that_is_partly_used():
    (q, k, v), used = copies(PACKED), torch.tensor([1, 0, 0, 3, 2], dtype=torch.int32)
    k[6], v[6] = torch.nan, torch.nan
    options = {"window_size": (-1, 0), "enable_gqa": True}

    def attend(out, q, k, v, used):
        varlen.varlen_attn_out(out, q, k, v, ROWS, OTHER_ROWS, 4, 3, seqused_k=used, **options)

    arguments = (torch.empty_like(q), q, k, v, used)
    serrate.from_torch(recorded(attend), arguments, MESH)(*arguments)
    expected, _ = row_by_row(q, k, v, ROWS, OTHER_ROWS, seqused_k=used, **options)
    torch.testing.assert_close(arguments[0], expected)


def test_a_row_that_is_too_long_fails_the_call():
    def attend(*x):
        return packed_attention(*x, 4, 4)

    placements = {"x.3": "S(0), R"}
    program = serrate.from_torch(attend, (*PACKED, ROWS, OTHER_ROWS), MESH, placements)
    too_long = offsets_of(1, 1, 1, 5, 1)
    for rows, name in (((too_long, ROWS), "max_q"), ((ROWS, too_long), "max_k")):
        with pytest.raises(serrate.Error, match=name):
            program(*PACKED, *rows)


def test_a_paged_cache_is_refused():
    def attend(q, pages, table):
        return varlen_attn(q, pages, pages, ROWS, None, 4, 4, block_table=table)

    with pytest.raises(serrate.Error, match="block_table"):
        serrate.from_torch(attend, (PACKED[0], torch.ones(5, 4, 4, 2), ROWS[1:, None]), MESH)


class PackedLayer(nn.Module):
    def __init__(self, attend=packed_attention):
        super().__init__()
        self.projection, self.attend = nn.Linear(4, 16), attend

    def forward(self, x, rows):
        q, k, v = self.projection(x).view(-1, 8, 2).split([4, 2, 2], 1)
        return self.attend(q, k, v, rows, rows, 4, 4, window_size=(-1, 0))[0]


@contextlib.contextmanager
def one_rank():
    dist.init_process_group("fake", rank=0, world_size=1, store=FakeStore())
    try:
        yield DeviceMesh("cpu", [0])
    finally:
        dist.destroy_process_group()


@pytest.mark.parametrize(
    ("layer", "eager", "arguments"),
    [
        (FlexLayer, flex_attention, randoms((3, 5, 4))),
        (PackedLayer, row_by_row, (*randoms((9, 4)), ROWS)),
    ],
)
def test_parallelize(layer, eager, arguments):
    def outcome(model):
        (result := model(*arguments)).square().sum().backward()
        tensors = [result, *(w.grad for w in model.parameters())]
        return [x.to_local() if isinstance(x, DTensor) else x for x in tensors]

    ours, theirs = layer(), layer(eager)
    theirs.load_state_dict(ours.state_dict())
    with with_eager_backward():
        expected = outcome(theirs)
    with one_rank() as mesh:
        serrate.parallelize(ours, arguments, mesh, {})
        torch.testing.assert_close(outcome(ours), expected)
