"""Ops without a translation run in PyTorch: on whole operands, or on shards by a rule."""

import pytest
import torch
import triton
import triton.language as tl
from against_eager import MESH, Calling, assert_matches, is_opaque, kinds, random_placements
from torch import Tensor
from torch.library import custom_op
from torch.utils.checkpoint import checkpoint

import serrate

aten = torch.ops.aten
ROWS = {"x.0": "S(0), S(0)"}
# The shapes that the ops below have been given.
SEEN = []


def rand(*shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(len(shape))) + 0.5


@pytest.fixture
def rule():
    """Registers rules for one test."""
    ops = []

    def register(op, text):
        serrate.register_rule(op, text)
        ops.append(op)

    SEEN.clear()
    yield register
    for op in ops:
        serrate.register_rule(op, None)


@custom_op("opaque::affine", mutates_args=())
def affine(x: Tensor, w: Tensor, bias: Tensor | None = None, *, scale: float = 1.0) -> Tensor:
    SEEN.append(tuple(x.shape))
    y = torch.from_numpy(x.numpy(force=True) @ w.numpy(force=True)) * scale
    return y if bias is None else y + bias


affine.register_fake(lambda x, w, bias=None, *, scale=1.0: x.new_empty(x.shape[0], w.shape[1]))
affine.register_autograd(
    lambda ctx, dy: (affine(dy, ctx.saved_tensors[1].T), affine(ctx.saved_tensors[0].T, dy), None),
    setup_context=lambda ctx, inputs, keyword_only_inputs, output: ctx.save_for_backward(
        *inputs[:2]
    ),
)


@custom_op("opaque::peaks", mutates_args=())
def peaks(x: Tensor) -> Tensor:
    return x.view(len(x), -1).amax(1)


peaks.register_fake(lambda x: x.new_empty(x.shape[0]))


@custom_op("opaque::rotate", mutates_args=("q", "k"))
def rotate(q: Tensor, k: Tensor, angle: Tensor) -> None:
    q.mul_(angle.cos())
    k.add_(angle.sin())


@custom_op("opaque::first_rows", mutates_args=())
def first_rows(x: Tensor, count: int) -> Tensor:
    return x[:count].clone()


first_rows.register_fake(lambda x, count: x.new_empty(count, x.shape[1]))


@custom_op("opaque::flipped", mutates_args=())
def flipped(x: Tensor) -> Tensor:
    return x.T.contiguous()


flipped.register_fake(lambda x: x.new_empty(x.shape[::-1]))


@custom_op("opaque::positives", mutates_args=())
def positives(xs: list[Tensor]) -> tuple[Tensor, int]:
    kept = torch.cat([x[x > 1] for x in xs])
    return kept, len(kept) + 1


@positives.register_fake
def _(xs):
    new_size = torch.library.get_ctx().new_dynamic_size
    return xs[0].new_empty(new_size()), new_size()


def in_columns(x):
    x = x.clone()
    x[:, 1:3].lgamma_()
    return x


def counted(a, b):
    kept, count = positives([a, b])
    return kept * 2, a + count


def rotated(qkv, angle):
    rotate(qkv[:, :2], qkv[:, 2:4], angle)
    return qkv.sum(0)


WHOLE = {
    "special function": (lambda x: (x.lgamma() * x.digamma()).sum(0), rand(3, 5)),
    "in place, in a view": (in_columns, rand(3, 5)),
    "several results": (lambda x: torch.linalg.slogdet(x + torch.eye(3)), rand(5, 3, 3)),
    "complex on the way": (lambda x: torch.fft.irfft(torch.fft.rfft(x).conj() * 2j), rand(3, 6)),
    "complex in and out": (
        lambda z, x: (z.mul_(2).real, torch.fft.fft(x) * z, z.conj(), z.conj().imag),
        *(torch.polar(rand(3, 5), rand(5)), rand(3, 5)),
    ),
    "unsigned integers in": (lambda x: x.float(), (rand(3, 5) * 4e4).to(torch.uint16)),
    "8-bit floats on the way": (lambda x: x.to(torch.float8_e4m3fn).float(), rand(3, 5)),
    "bytes": (
        lambda x: torch.unique_consecutive(x * 50),
        torch.tensor([[5, 1, 5], [3, 4, 1]]).byte(),
    ),
    "halves": (lambda x: x.lgamma(), rand(3, 5).bfloat16()),
    "sizes from data": (lambda x: x.round().unique_consecutive(return_counts=True), rand(3, 5) * 3),
    "a list, and a number": (counted, rand(3, 5), rand(6)),
    "keywords": (lambda x, w: affine(x, w, scale=0.5).relu(), rand(3, 5), rand(5, 2)),
    "a size as an argument": (lambda x: first_rows(x, x.shape[0] - 1), rand(5, 3)),
    "written slices of an argument": (rotated, rand(3, 6), rand(3, 2)),
    "no operands": (lambda x: x + torch.kaiser_window(x.shape[1]), rand(3, 5)),
}


@pytest.mark.parametrize("name", WHOLE)
def test_on_whole_operands(name):
    function, *x = WHOLE[name]
    model = Calling(function)
    program = serrate.from_torch(model, x, MESH, random_placements(name, x))
    assert is_opaque(program) or name == "no operands"
    assert_matches(program, model, *x, tolerance=1e-2 if name == "halves" else None)


def test_complex_weight_and_lazily_conjugated_argument():
    angles = torch.polar(torch.ones(5, 3), rand(5, 3))

    def turn(z):
        return z * angles, z.imag, z[1]

    z = angles * 2j
    program = serrate.from_torch(turn, (z,), MESH, {"z": "S(0), S(-1)"})
    assert program.plan().arguments[0]["local_shape"] == [3, 2, 2]
    for given in (z, z.conj()):
        torch.testing.assert_close(program(given), turn(given))
    with pytest.raises(serrate.Error, match="can't be partial"):
        serrate.from_torch(turn, (z,), MESH, {"z": "R, Partial()"})


def test_plan_names_the_op_and_knows_its_sizes():
    x = rand(7, 4)
    program = serrate.from_torch(lambda *x: x[0].lgamma().sum(0), (x,), MESH, ROWS)
    plan = program.plan()
    assert kinds(program) == ["all_gather"] and plan.peak_bytes >= 2 * x.nbytes
    assert "'aten.lgamma.default' has no sharding rule" in str(plan.remarks)
    torch.testing.assert_close(program(x[:5]), x[:5].lgamma().sum(0))


def test_custom_op_runs_once_even_if_unused(rule):
    def function(x, w):
        affine(x, w), affine(x, w)
        return x.lgamma() is None, x + 1

    x, w = rand(7, 4), rand(4, 3)
    program = serrate.from_torch(function, (x, w), MESH, {"x": "S(0), S(1)"})
    program(x, w)
    assert SEEN == [(7, 4), (7, 4)] and "lgamma" not in program.mlir


@pytest.mark.parametrize("dynamic_shapes", [None, {}])
@pytest.mark.parametrize("rows", [7, 3])
def test_rule_runs_it_on_shards(rule, rows, dynamic_shapes):
    rule(affine, "mk,kn,+mn->mn")
    x = rand(rows, 3), rand(3, 5), rand(rows, 5)
    for seed in range(3):
        model, placements = Calling(affine), random_placements(seed + rows, x)
        program = serrate.from_torch(model, x, MESH, placements, dynamic_shapes=dynamic_shapes)
        assert not program.plan().remarks
        assert_matches(program, model, *x)


def test_megatron_with_a_custom_product(rule):
    rule("opaque::affine", "mk,kn,+mn->mn")

    def step(x, up, down):
        up, down = up.detach().requires_grad_(), down.detach().requires_grad_()
        loss = affine(affine(x, up).tanh(), down).square().sum()
        return torch.autograd.grad(loss, (up, down))

    x = rand(6, 4), rand(4, 7) - 1, rand(7, 4)
    program = serrate.from_torch(step, x, serrate.Mesh(model=2), {"up": "S(1)", "down": "S(0)"})
    assert [(c.kind, c.bytes_sent) for c in program.plan().collectives] == [("all_reduce", 96)]
    assert_matches(program, step, *x)


@pytest.mark.parametrize("placement", ["S(0), S(0)", "S(1), S(1)", "S(0), S(1)"])
def test_empty_shards_do_not_reach_the_op(rule, placement):
    rule(peaks, "ij->i; max")
    x = -rand(3, 3)
    program = serrate.from_torch(Calling(peaks), (x,), MESH, {"x.0": placement})
    assert "all_gather" not in kinds(program)
    assert_matches(program, peaks, x)


def test_written_operands_are_results_of_the_rule(rule):
    rule(torch.ops.opaque.rotate, "ij,ij,ij->ij,ij")
    x = rand(3, 2), rand(3, 2) + 1, rand(3, 2) + 2
    program = serrate.from_torch(Calling(rotate), x, MESH, ROWS)
    assert not kinds(program)
    assert_matches(program, rotate, *x)


def test_rule_for_pytorchs_ops(rule):
    rule(aten.lgamma, "...->...")
    rule("aten._fft_r2c.default", "b_->b_")
    rule(aten.abs, "...->...")
    model, x = Calling(lambda x: torch.fft.rfft(x.lgamma()).abs()), rand(7, 6)
    program = serrate.from_torch(model, (x,), MESH, ROWS)
    assert not kinds(program)
    assert_matches(program, model, x)


@pytest.mark.parametrize(("placement", "sent"), [("S(0)", []), ("S(2)", ["all_gather"])])
def test_resized_factor_has_a_size_of_its_own(rule, placement, sent):
    def pool(x):
        return aten.avg_pool2d(x, [1, 2])

    rule(aten.avg_pool2d, "ncl->ncl'")
    x = rand(2, 3, 8)
    program = serrate.from_torch(Calling(pool), (x,), serrate.Mesh(model=2), {"x.0": placement})
    assert list(kinds(program)) == sent
    assert_matches(program, pool, x)


def test_rule_keeps_jagged_values_in_place(rule):
    rule(aten.lgamma, "...->...")

    def pooled(values, lengths):
        return torch.segment_reduce(values.lgamma(), "sum", lengths=lengths, unsafe=True)

    x = rand(11, 2), torch.tensor([0, 0, 7, 1, 3])
    program = serrate.from_torch(pooled, x, MESH, {"lengths": "S(0), S(0)"})
    assert "exchange" not in kinds(program)
    assert_matches(program, pooled, *x)


@pytest.mark.parametrize(
    ("op", "text", "message"),
    [
        (flipped, "ij->ij", "'i' is 6, but in result 0 it is 4"),
        (flipped, "i->i", "the rule gives operand 0 1 dimensions"),
        (flipped, "ij,ij->ji", "the rule has 2 operands, but there is 1"),
        (flipped, "ij->j?", "expected ';' or the end at character 6"),
        (positives, "ij->_,", "results are all tensors"),
    ],
)
def test_wrong_rule_is_an_error_at_import(rule, op, text, message):
    rule(op, text)
    with pytest.raises(
        serrate.Error, match=f"test_torch_opaque.py.*does not fit opaque.*{message}"
    ):
        serrate.from_torch(lambda x: op([x] if op is positives else x), (rand(6, 4),), MESH)


def test_wrong_rule_that_the_example_hides(rule):
    rule(flipped, "ij->ij")
    program = serrate.from_torch(lambda *x: flipped(*x), (rand(8, 8),), MESH, ROWS)
    with pytest.raises(serrate.Error, match=r"does not follow its rule.*\[8, 2\].*\[2, 8\]"):
        program(rand(8, 8))
    with pytest.raises(serrate.Error, match="does not fit"):
        program(rand(6, 4))


def test_rule_is_refused_where_devices_would_combine_wrongly(rule):
    rule(peaks, "ij->i; max")
    with pytest.raises(serrate.Error, match=r"can't combine results of torch\.uint8 by 'max'"):
        serrate.from_torch(Calling(peaks), (torch.ones(4, 4).byte(),), MESH)


def test_what_register_rule_takes():
    with pytest.raises(TypeError, match="is not an op"):
        serrate.register_rule(torch.lgamma, "i->i")
    with pytest.raises(serrate.Error, match="there is no op 'aten::lgama'"):
        serrate.register_rule("aten::lgama", "i->i")
    with pytest.raises(serrate.Error, match="has no '->'"):
        serrate.register_rule(aten.lgamma, "ij")


def test_failure_has_the_ops_line_and_leaves_the_program_usable():
    good = torch.eye(3).repeat(4, 1, 1)
    program = serrate.from_torch(lambda *x: torch.linalg.cholesky(*x), (good,), MESH, ROWS)
    with pytest.raises(
        serrate.Error, match=r"test_torch_opaque.py:\d+.*positive-definite"
    ) as caught:
        program(-good)
    assert isinstance(caught.value.__cause__, torch.linalg.LinAlgError)
    torch.testing.assert_close(program(4 * good), 2 * good)


@custom_op("opaque::misbehave", mutates_args=())
def misbehave(x: Tensor, how: str) -> Tensor:
    if how == "interrupt":
        raise KeyboardInterrupt
    ways = {"write": lambda: x.add_(1) + 1, "shape": lambda: x[1:] + 1, "type": x.double}
    return ways[how]()


misbehave.register_fake(lambda x, how: torch.empty_like(x))


@pytest.mark.parametrize(
    ("how", "error", "message"),
    [
        ("write", serrate.Error, "writes to an operand"),
        ("shape", serrate.Error, r"gave torch.float32\[5\], but its fake .* torch.float32\[6\]"),
        ("type", serrate.Error, "gave torch.float64"),
        ("interrupt", KeyboardInterrupt, None),
    ],
)
def test_op_that_breaks_its_word(how, error, message):
    x = torch.zeros(6)
    with pytest.raises(error, match=message):
        serrate.from_torch(lambda *x: misbehave(*x, how), (x,), MESH, ROWS)(x)
    assert not x.any()


def test_overlapping_operands_are_refused_if_one_is_written():
    with pytest.raises(serrate.Error, match="shares memory with another operand"):
        serrate.from_torch(lambda x: rotate(x[:3], x[2:5], x[5:8] + 1), (rand(8),), MESH)


def test_ops_that_cannot_be_opaque_are_reported_with_their_lines():
    generator = torch.Generator()

    def function(x):
        y = torch.poisson(x, generator)
        return torch.ops.aten.resize(y, [2, 2])

    line = function.__code__.co_firstlineno
    pattern = rf"(?s)poisson.*generator.*opaque.py:{line + 1}.*resize.*memory.*opaque.py:{line + 2}"
    with pytest.raises(serrate.Error, match=pattern):
        serrate.from_torch(function, (rand(8),), MESH)


def test_operand_has_the_order_of_dimensions_that_it_has_in_eager():
    @custom_op("opaque::in_memory_order", mutates_args=())
    def in_memory_order(x: Tensor) -> Tensor:
        return x.as_strided([x.numel()], [1]).clone()

    in_memory_order.register_fake(lambda x: x.new_empty(x.numel()))
    model, x = Calling(lambda x: in_memory_order(x.permute(2, 0, 1) * 2)), rand(2, 3, 4)
    assert_matches(serrate.from_torch(model, (x,), MESH, ROWS), model, x)


def test_random_op_draws_once_for_all_devices_and_again_alike_in_a_checkpoint():
    def step(x):
        x = x.detach().requires_grad_()
        y = checkpoint(lambda x: x * torch.poisson(x.detach() * 9), x, use_reentrant=False)
        return y.detach(), torch.autograd.grad(y.sum(), x)[0]

    x, draws = torch.ones(64), []
    for mesh, placement in ((MESH, "S(0), S(0)"), (serrate.Mesh(data=3), "R")):
        program = serrate.from_torch(step, (x,), mesh, {"x": placement})
        torch.manual_seed(0)
        draws.append(program(x))
    torch.testing.assert_close(draws[0], draws[1])
    torch.testing.assert_close(*draws[0])
    assert 7 < draws[0][0].mean() < 11 and not torch.equal(program(x)[0], draws[0][0])


def test_plan_on_the_meta_device(rule):
    class Layer(torch.nn.Linear):
        def forward(self, x):
            return peaks(affine(x, self.weight))

    rule(affine, "mk,kn->mn")
    model, x = Layer(4096, 4096, device="meta"), torch.empty(8, 4096, device="meta")
    plan = serrate.from_torch(model, (x,), serrate.Mesh(model=4), {"weight": "S(1)"}).plan()
    assert [(c.kind, c.bytes_sent) for c in plan.collectives] == [("all_gather", 8 * 3072 * 4)]


def doubling_kernel(source, target, count):
    at = tl.program_id(0) * 8 + tl.arange(0, 8)
    tl.store(target + at, tl.load(source + at, at < count) * 2, at < count)


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_triton_op(rule, monkeypatch, device):
    """On a CPU, Triton's interpreter runs the kernel."""
    monkeypatch.setenv("TRITON_INTERPRET", str(int(device == "cpu")))
    kernel = triton.jit(doubling_kernel)

    @torch.library.triton_op(f"opaque::twice_on_{device}", mutates_args=())
    def twice(x: Tensor) -> Tensor:
        y = torch.empty_like(x)
        torch.library.wrap_triton(kernel)[(triton.cdiv(x.numel(), 8),)](x, y, x.numel())
        return y

    rule(twice, "...->...")
    x = rand(7, 3).to(device)
    for model in (Calling(twice), lambda *x: twice(*x)):
        program = serrate.from_torch(model, (x,), MESH, ROWS)
        assert program.plan().bytes_sent == 0 and "opaque.twice" in program.mlir
        if device == "cpu":
            torch.testing.assert_close(program(x), 2 * x)
