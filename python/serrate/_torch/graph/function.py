"""The entry function as one graph, or as a forward and a backward one."""

import operator
from collections.abc import Container, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import Graph, GraphModule, Node
from torch.utils._python_dispatch import _disable_current_modes

from ..._errors import Error
from . import buckets, jagged, loops, sorting  # noqa: F401 (they register their translations)
from .checks import Checks
from .constants import fold_constants
from .description import Description, Op, Port, Untranslatable
from .emitter import Emitter, aten, remove_unused
from .fields import Field
from .fusions import fuse
from .groups import Groups
from .in_place import reuse_memory
from .numbers import Size, Symbol, apply
from .opaque import from_carrier, to_carrier
from .overlap import overlap_routes
from .rows import find_added, join_added
from .scalars import hold_elements, read_elements
from .schedule import TANGENT, Schedule, Step
from .translator import Translator, translates


class Signature(NamedTuple):
    """What a front end knows of a program, and its IR does not."""

    host_ops: Mapping[int, Any] = {}
    # PyTorch's own types, where the IR has others with the same bits.
    argument_types: Sequence[torch.dtype] = ()
    result_types: Sequence[torch.dtype] = ()


class Passes(NamedTuple):
    """Both take one list, which they empty, so that each tensor is freed after its last use.

    The forward pass gives its results and what it saves. The backward pass takes that, followed by
    the tangents. It gives the gradients, and then the ids of those that are `patched`, as
    `join_added` has them.
    """

    forward: GraphModule
    backward: GraphModule
    # Those of the checks that can fail.
    messages: Sequence[str]
    # By position, the shape of each gradient that comes as rows to add to zeros.
    patched: Mapping[int, Sequence[int]]


@translates(TANGENT)
def _tangent(t: Translator, op: Op) -> Field:
    tensor, held = t.emit.placeholder("tangent"), t.result_type(op).dtype
    tensor.meta["tangent"] = op["position"]
    shape = t.shape([None] * len(op.operands), op.operands)
    return Field.of(t.emit, to_carrier(t.emit, tensor, op["dtype"], held), held, shape)


class _Builder:
    def __init__(
        self,
        description: Description,
        ops: Sequence[Op],
        signature: Signature,
        groups: Groups,
        device: torch.device,
        valid_rows: Container[str] = (),
    ) -> None:
        self._description, self._signature = description, signature
        self.emit, self.checks = Emitter(device), Checks(ops, description.types, valid_rows)
        self.t = Translator(description, groups, self.emit, signature.host_ops, self.checks.numbers)
        self.schedule = Schedule(description, ops)
        self.results = description.body.terminator.operands
        # By result: its shape, and the numbers of the rows that stand for it.
        self.patches: dict[int, tuple[Any, Node]] = {}

    def take_arguments(self, checks_sizes: bool) -> None:
        ports, values = self._description.arguments, self._description.body.arguments
        given = [at for at, port in enumerate(ports) if "serrate.value" not in port.attributes]
        nodes = {at: self.emit.placeholder(self._name(at)) for at in given}
        sizes = {
            tuple(port.size_of): Symbol(nodes[at], self.emit, is_natural=True)
            for at, port in enumerate(ports)
            if port.size_of
        }
        for at, (port, value) in enumerate(zip(ports, values, strict=True)):
            if at not in nodes:
                x = self._lifted_constant(port)
            elif port.size_of:
                x = self.t.number(sizes[tuple(port.size_of)])
            else:
                wholes = [sizes.get((at, dim), n) for dim, n in enumerate(port.type.shape or ())]
                x = self._argument(at, nodes[at], wholes, checks_sizes)
            self.t.bind([value], [x])

    def _name(self, position: int) -> str:
        port = self._description.arguments[position]
        if port.size_of:
            return f"{self._name(port.size_of[0])}_size{port.size_of[1]}"
        return port.name or f"arg{position}"

    def _argument(
        self, at: int, node: Node, wholes: Sequence[Size | None], checks_sizes: bool
    ) -> Field:
        port, types = self._description.arguments[at], self._signature.argument_types
        held = port.type.dtype
        tensor = to_carrier(self.emit, node, types[at] if types else port.type.outer_dtype, held)
        shape: list[Size] = []
        for dim, (whole, cut) in enumerate(zip(wholes, port.sharding.splits, strict=True)):
            size = actual = self.emit.size(tensor, dim)
            if whole is not None and not cut.rows:
                expected = cut.range_of(whole, self.t.device).length
                size = expected if isinstance(expected, int) else actual  # type: ignore[assignment]
                if checks_sizes and cut.axes:
                    message = f"dimension {dim} of {self._name(at)} is not this rank's shard"
                    fits = apply(operator.eq, actual, expected)
                    self.emit.anew(aten._assert_scalar.default, fits, message)
            shape.append(size)
        return Field.of(self.emit, tensor, held, shape)

    def _lifted_constant(self, port: Port) -> Field:
        elements = read_elements(port.attributes["serrate.value"], port.type)
        wholes: Any = port.type.shape
        box: Any = [
            cut.range_of(n, self.t.device)
            for cut, n in zip(port.sharding.splits, wholes, strict=True)
        ]
        if elements.dim():
            elements = elements[tuple(slice(x.begin, x.end) for x in box)].clone()
        return hold_elements(self.t, elements, [x.length for x in box])

    def run(
        self, steps: Sequence[Step], results: Sequence[int], patches: bool = False
    ) -> list[Node]:
        t = self.t
        reducing: list[int] = []
        for step in self.checks.go_through(t, overlap_routes(steps)):
            t.run(*step)
            if step[0].name == "serrate.reduce_scatter" or (
                len(step) > 1 and "combiner" in step[0].attributes
            ):
                # Its operands are freed only once it has been waited for.
                t.read(reducing)
                reducing = [x for op in step for x in op.results]
        t.wait_for_all()
        made = [self._result(at, patches) for at in results]
        self.checks.share(t)
        return made

    def _result(self, at: int, patches: bool) -> Node:
        x, types = self.t[self.results[at]], self._signature.result_types
        dtype = types[at] if types else self._description.results[at].type.outer_dtype
        tensor = x.dense()
        is_static = all(isinstance(n, int) for n in x.shape)
        if patches and is_static and dtype == x.dtype and (terms := find_added(tensor)):
            tensor, numbers = join_added(self.emit, terms)
            self.patches[at] = x.shape, numbers
        tensor = from_carrier(self.emit, tensor, x.dtype, dtype)
        return self.emit.anew(aten.contiguous.default, tensor)

    def finish(self, results: Sequence[Node]) -> None:
        self.emit.output(tuple(results))
        remove_unused(self.emit.graph)
        fuse(self.emit.graph)
        remove_unused(self.emit.graph)


def _memory_of(node: Node) -> Node:
    """The node that has allocated what this one may be a view of."""
    while isinstance(node.target, torch._ops.OpOverload) and node.target.is_view:
        node = node.args[0]
    return node


def _give_own_memory(results: Sequence[Node], others: Sequence[Node]) -> None:
    """The caller may write to a result, which must then change nothing else."""
    taken = set(map(_memory_of, others))
    for node in results:
        memory = _memory_of(node)
        if memory in taken or memory.op != "call_function":
            node.target, node.kwargs = (
                aten.clone.default,
                {"memory_format": torch.contiguous_format},
            )
        taken.add(memory)


def _guarded(build: Any) -> Any:
    """Constants are folded with real tensors, whatever modes the caller has."""
    try:
        with _disable_current_modes(), torch._C.DisableTorchFunction():
            return build()
    except Untranslatable as reason:
        raise Error(f"the program's arguments can't be put in a graph: {reason}") from None


def build_graph(
    description: Description, signature: Signature, groups: Groups, device: torch.device
) -> GraphModule:
    def build() -> GraphModule:
        builder = _Builder(description, description.body.ops, signature, groups, device)
        builder.take_arguments(checks_sizes=True)
        steps = builder.schedule.forward(builder.results, is_all=True)
        builder.finish(results := builder.run(steps, range(len(builder.results))))
        _give_own_memory(results, [])
        return builder.emit.to_module(builder.emit.graph)

    return _guarded(build).to(device)


def build_passes(
    description: Description,
    ops: Sequence[Op],
    gradients: range,
    signature: Signature,
    groups: Groups,
    device: torch.device,
) -> Passes:
    """`ops` are the function's, with tangents. The results that are not `gradients` come first.

    The caller must see to it that each rank's jagged arguments fit their lengths.
    """

    def build() -> Passes:
        rows = {cut.rows for x in description.arguments for cut in x.sharding.splits if cut.rows}
        builder = _Builder(description, ops, signature, groups, device, rows)
        emit, results = builder.emit, builder.results
        builder.take_arguments(checks_sizes=False)
        early = [at for at in range(len(results)) if at not in gradients]
        steps = builder.schedule.forward([results[at] for at in early], is_all=not gradients)
        outputs = builder.run(steps, early)
        border = emit.anew(aten._assert_scalar.default, True, "")
        emit.forget()
        steps = builder.schedule.backward([results[at] for at in gradients])
        found = builder.run(steps, gradients, patches=True)
        ids = [x for _, x in builder.patches.values()]
        builder.finish([*outputs, *found, *ids])
        fold_constants(emit)
        forward, backward = _cut(emit.graph, border, outputs, [*found, *ids])
        reuse_memory(forward)
        reuse_memory(backward)
        return Passes(
            emit.to_module(forward),
            emit.to_module(backward),
            list(builder.checks.messages),
            {gradients.index(at): shape for at, (shape, _) in builder.patches.items()},
        )

    passes = _guarded(build)
    return passes._replace(forward=passes.forward.to(device), backward=passes.backward.to(device))


def _cut(
    joint: Graph, border: Node, outputs: Sequence[Node], gradients: Sequence[Node]
) -> tuple[Graph, Graph]:
    nodes = list(joint.nodes)[:-1]
    before, after = nodes[: (at := nodes.index(border))], nodes[at + 1 :]
    later = set(after)
    read = [x for x in before if not later.isdisjoint(x.users)]
    saved = [x for x in read if x.op != "get_attr"]
    tangents = sorted((x for x in after if "tangent" in x.meta), key=lambda x: x.meta["tangent"])
    _give_own_memory([*outputs, *gradients], saved)

    def copy(inputs: Sequence[Node], body: Sequence[Node], *results: Sequence[Node]) -> Graph:
        graph, copies = Graph(), {}
        graph.set_codegen(torch.fx.graph._BoxedCodeGen())
        for node in inputs:
            copies[node] = graph.placeholder(node.name)
        for node in (x for x in body if x.op != "placeholder"):
            copies[node] = graph.node_copy(node, copies.__getitem__)
        graph.output(tuple([copies[x] for x in each] for each in results))
        return graph

    arguments, constants = (
        [x for x in before if x.op == "placeholder"],
        [x for x in read if x.op == "get_attr"],
    )
    return copy(arguments, before, outputs, saved), copy(
        [*saved, *tangents], [*constants, *after], gradients
    )
