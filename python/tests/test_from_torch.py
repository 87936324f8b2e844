"""What goes into from_torch and comes out of it: names, sizes, weights, caches and errors."""

import dataclasses
import io
import re

import pytest
import torch
from against_eager import MESH, Calling, assert_matches, compiles, kinds
from jax.sharding import PartitionSpec
from torch import nn
from torch.distributed.tensor import Partial, Replicate, Shard
from torch.distributed.tensor.placement_types import _StridedShard
from torch.export import Dim
from transformers import DynamicCache, LlamaConfig, LlamaForCausalLM

import serrate


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.embed = nn.Embedding(11, 6)
        self.blocks = nn.ModuleList(nn.Linear(6, 6) for _ in range(2))
        self.head = nn.Linear(6, 11, bias=False)
        self.head.weight = self.embed.weight

    def forward(self, ids, scale=1.0):
        x = self.embed(ids)
        for block in self.blocks:
            x = block(x).tanh()
        return {"logits": self.head(x) * scale}


def ids(*shape):
    return torch.randint(11, shape)


def shardings(placements, model=None, example=None):
    program = serrate.from_torch(model or Tied(), example or (ids(4, 3),), MESH, placements)
    return {x.name: x.sharding for x in program.plan("serrate").arguments}


def tiny_llama():
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 24, "vocab_size": 11, "num_hidden_layers": 1}
    return LlamaForCausalLM(LlamaConfig(num_attention_heads=4, num_key_value_heads=2, **sizes))


def test_placements_in_every_spelling():
    found = shardings(
        {
            "ids": [Shard(0), Replicate()],
            "blocks.0.weight": [_StridedShard(0, split_factor=2), Shard(0)],
            "blocks.0.bias": [Partial(), "R"],
            "blocks.1.weight": "(Replicate(), Shard(dim=-1))",
            "blocks.1.bias": [str(Partial("max")), str(Shard(0))],
        }
    )
    assert found["ids"] == "[{data}, {}]"
    assert found["blocks.0.weight"] == "[{model, data}, {}]"
    assert found["blocks.0.bias"] == "[{}], partial sum {data}"
    assert found["blocks.1.weight"] == "[{}, {model}]"
    assert found["blocks.1.bias"] == "[{model}], partial max {data}"


def test_the_most_specific_key_counts_and_tied_weights_are_one():
    found = shardings({"*": "R, R", "blocks.*.weight": "R, S(0)", "head.weight": "S(1), R"})
    assert found["blocks.1.weight"] == "[{model}, {}]"
    assert found["blocks.1.bias"] == "[{}]"
    assert found["embed.weight"] == "[{}, {data}]"
    assert "head.weight" not in found


@pytest.mark.parametrize(
    "typed",
    [
        "replicate(), SHARD(DIM=0)",
        "PartitionSpec('model')",
        'P("model", None)',
        PartitionSpec("model"),
        "dims_mapping=[1, -1]",
        [1, -1],
        "[{model}, {}]",
    ],
)
def test_notations_of_placements(typed):
    assert shardings({"blocks.0.weight": typed})["blocks.0.weight"] == "[{model}, {}]"


@pytest.mark.parametrize(
    ("placements", "message"),
    [
        ({"head.wieght": "R, R"}, "'head.wieght' matches no .* did you mean 'head.weight'"),
        ({"*.haed.weight": "R, R", "idz": "R, R"}, r"(?s)mean '\*.head.weight'.*mean 'ids'"),
        ({"ids": [Shard(0)]}, r"Mesh\(data=2, model=2\), 'ids' .* one placement per mesh axis"),
        ({"ids": ["Shard(0)> //", "R"]}, "is not a placement"),
        ({"blocks.*": "S(1), R"}, "blocks.0.bias: .* dimension 1, .* for rank 1"),
        ({"head.weight": "S(0), R", "embed.*": "S(1), R"}, "which are one tensor"),
        (
            {"ids": [_StridedShard(0, split_factor=3), Shard(0)]},
            "ids: placement 0 has split factor 3",
        ),
    ],
)
def test_bad_placements(placements, message):
    with pytest.raises(serrate.Error, match=message):
        shardings(placements)


def test_other_sizes_are_not_traced_again():
    model, eager = Tied(), Tied()
    program = serrate.from_torch(model, (ids(4, 3),), MESH, {"ids": "S(0), S(1)"})
    for shape in [(4, 3), (7, 2), (2, 30)]:
        assert_matches(program, eager, ids(*shape))
    assert_matches(program, eager, ids=ids(5, 5))
    assert compiles(program) == 1
    for _ in range(2):
        assert_matches(program, eager, ids(1, 3))
        assert_matches(program, eager, ids(0, 3))
        assert_matches(program, eager, ids(4, 3).int(), scale=2.0)
    assert compiles(program) == 4


def test_a_branch_on_sizes_is_not_taken_for_granted():
    model = Calling(lambda x: x + 1 if len(x) % 2 else x.squeeze() * 2)
    program = serrate.from_torch(model, (torch.ones(4, 2),), MESH, {"x.0": "S(0), R"})
    for shape in [(6, 2), (5, 2), (4, 1)]:
        assert_matches(program, model, torch.ones(shape))


def test_only_declared_sizes_vary():
    model = Tied()
    dynamic = {"ids": {0: Dim("batch", max=8)}}
    program = serrate.from_torch(model, (ids(4, 3),), MESH, {}, dynamic_shapes=dynamic)
    assert "tensor<?x3xi64>" in program.mlir
    assert_matches(program, model, ids(1, 3))
    with pytest.raises(serrate.Error, match="dimension 1 of ids must be 3, not 4"):
        program(ids(4, 4))
    with pytest.raises(serrate.Error, match="dimension 0 of ids can't be 9"):
        program(ids(9, 3))


def test_one_tensor_passed_twice_stays_two_arguments():
    model, x = Calling(torch.sub), torch.ones(3)
    assert_matches(serrate.from_torch(model, (x, x), MESH), model, x, torch.zeros(3))


def test_bfloat16():
    model = Tied().bfloat16()
    program = serrate.from_torch(model, (ids(4, 3),), MESH, {"blocks.0.weight": "R, S(0)"})
    assert_matches(program, model, ids(3, 3), tolerance=3e-2)


def test_nested_arguments_and_results():
    @dataclasses.dataclass
    class Result:
        total: torch.Tensor
        label: str

    def model(batch):
        return Result(batch["a"] + batch["b"][1], "sum"), None

    batch = {"a": torch.ones(3), "b": ["skipped", torch.arange(6.0)[::2]]}
    result, nothing = serrate.from_torch(model, (batch,), MESH, {"batch.b.1": "S(0), R"})(batch)
    assert (result.total.tolist(), result.label, nothing) == ([1, 3, 5], "sum", None)


def test_decoding_with_a_cache():
    model, tokens = tiny_llama().eval(), ids(3, 9)
    expected = model(tokens).logits
    name = "cache" if "cache" in model(tokens) else "past_key_values"
    placements = {"input_ids": "S(0), R", "*.[qkv]_proj.weight": "R, S(0)"}
    program = serrate.from_torch(model, (tokens[:, :5],), MESH, placements)
    cache = program(tokens[:, :5])[name]
    assert isinstance(cache, DynamicCache)
    for at in range(5, 9):
        logits = program(tokens[:, at : at + 1], **{name: cache}).logits
        torch.testing.assert_close(logits, expected[:, at : at + 1])
        assert cache.get_seq_length() == at + 1
    assert compiles(program) == 2


def test_a_meta_model_plans_but_does_not_run():
    with torch.device("meta"):
        model = tiny_llama()
    placements = {"input_ids": "S(0), R", "*.up_proj.weight": "R, S(0)"}
    program = serrate.from_torch(model, (ids(4, 3),), MESH, placements)
    (collective,) = program.plan().collectives
    assert collective.module == "model.layers.0.mlp.down_proj"
    assert re.search(r"modeling_llama.py:\d+$", collective.location)
    with pytest.raises(serrate.Error, match="meta device"):
        program(ids(4, 3))


def test_a_saved_exported_program():
    model, file = Tied(), io.BytesIO()
    exported = torch.export.export(model, (ids(4, 3),), dynamic_shapes=({0: Dim("batch")},))
    torch.export.save(exported, file)
    placements = {"ids": "S(0), R", "head.weight": "R, S(0)"}
    program = serrate.from_torch(torch.export.load(file), (ids(4, 3),), MESH, placements)
    assert kinds(program) == ["all_reduce"]
    assert_matches(program, model, ids(7, 3))


def test_a_branch_on_data_is_an_error_at_its_line():
    with pytest.raises(serrate.Error, match=r"test_from_torch.py:\d+: .*use torch.cond"):
        serrate.from_torch(Calling(lambda x: x if x.sum() > 0 else -x), (torch.ones(3),), MESH)


def test_an_index_out_of_range_fails_the_call():
    model = Tied()
    program = serrate.from_torch(model, (ids(4, 3),), MESH, {"embed.weight": "S(0), S(0)"})
    with pytest.raises(serrate.Error, match=r"test_from_torch.py:\d+.*out of range"):
        program(torch.full((4, 3), 11))
    assert_matches(program, model, ids(4, 3))


def test_a_count_that_does_not_fit_fails_the_call():
    model = Calling(lambda x, y: x[x > 0] + y)
    x, y = torch.tensor([1.0, -1, 2, 3]), torch.ones(3)
    program = serrate.from_torch(model, (x, y), MESH, {"x.0": "S(0), R"})
    assert_matches(program, model, x, y)
    with pytest.raises(serrate.Error, match=r"test_from_torch.py:\d+.* size"):
        program(x.abs(), y)


def test_a_scalar_argument_is_data():
    x = torch.arange(9.0)
    for model in (lambda x, n: x[: n.item()].sum(), Calling(lambda x, n: x[: n.item()].sum())):
        program = serrate.from_torch(model, (x, torch.tensor(3)), MESH)
        assert [int(program(x, torch.tensor(n))) for n in (3, 5)] == [3, 10]
    for model in (lambda n: n + 1 if n.item() else n, Calling(lambda n: n + 1 if n.item() else n)):
        with pytest.raises(serrate.Error, match="needs a tensor's data"):
            serrate.from_torch(model, (torch.tensor(3),), MESH)


def test_writes_that_the_trace_cannot_follow_are_refused():
    x = torch.ones(2, 3)
    program = serrate.from_torch(lambda a, b: a.add_(1) * b, (x, x), MESH)
    assert program(x, x).tolist() == [[4] * 3] * 2
    with pytest.raises(serrate.Error, match=r"[ab] and [ab] share memory"):
        program(x, x.view(2, 3))
    for model in (lambda a: a.t_() + 1, Calling(lambda a: a.t_() + 1)):
        with pytest.raises(serrate.Error, match="can't change its shape"):
            serrate.from_torch(model, (x,), MESH)
    model = lambda a: (a + torch.arange(3)).t_().unsqueeze_(1) * 2  # noqa: E731
    assert_matches(serrate.from_torch(model, (x,), MESH), model, x)


def test_a_model_made_for_inference():
    with torch.inference_mode():
        model = Tied()
        assert_matches(serrate.from_torch(model, (ids(4, 3),), MESH), model, ids(3, 2))
