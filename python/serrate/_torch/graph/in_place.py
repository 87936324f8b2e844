"""Lets a pointwise op overwrite an operand that nothing else reads.

Eager PyTorch allocates each result anew, and on a CPU new memory is slower to write than memory
that is still in the cache. Autograd must not see such a graph.
"""

from torch.fx import Graph, Node

from .emitter import aten

_IN_PLACE = {
    getattr(getattr(aten, name), overload): getattr(getattr(aten, f"{name}_"), overload)
    for names, overloads in (
        (("add", "sub", "mul", "div"), ("Tensor", "Scalar")),
        (("exp", "neg", "tanh", "sigmoid", "silu", "gelu", "clamp_min"), ("default",)),
    )
    for name in names
    for overload in overloads
}
_ALLOCATING = {*_IN_PLACE, *_IN_PLACE.values(), aten.mm.default, aten.bmm.default}
_ALLOCATING |= {aten.index_select.default, aten.index.Tensor, aten.where.self}


def _is_spare(x: Node) -> bool:
    while len(x.users) == 1 and x.target in (aten.view.default, aten.reshape.default):
        x = x.all_input_nodes[0]
    return len(x.users) == 1 and x.target in _ALLOCATING


def _can_hold(x: object, result: Node) -> bool:
    """An operand that is broadcast has a lower rank, or is a view of another kind."""
    return (
        isinstance(x, Node)
        and all(x.meta.get(key) == result.meta[key] for key in ("dtype", "rank"))
        and _is_spare(x)
    )


def reuse_memory(graph: Graph) -> None:
    for node in graph.nodes:
        if node.target is aten.threshold_backward.default and _can_hold(node.args[0], node):
            node.target, node.kwargs = (
                aten.threshold_backward.grad_input,
                {"grad_input": node.args[0]},
            )
        if node.target in _IN_PLACE and node.meta.get("rank"):
            commutes = node.target in (aten.add.Tensor, aten.mul.Tensor)
            for args in (node.args, node.args[::-1])[: 1 + commutes]:
                if _can_hold(args[0], node):
                    node.target, node.args = _IN_PLACE[node.target], args
                    break
