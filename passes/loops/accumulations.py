"""Spells the steps of reductions in one way, so that the dependence analysis knows them."""

from fusecl.ir import build
from fusecl.ir.graph import Graph, Node
from fusecl.ir.primitives.reduction import COMBINERS, identity

_EXTREMES = {"greater": "maximum", "greater_equal": "maximum", "less": "minimum", "less_equal": "minimum"}
_OPPOSITE = {"maximum": "minimum", "minimum": "maximum"}


def find_accumulations(body: Graph) -> Graph:
    users, totals = body.users(), set(body.inputs)

    def respell(original: Node, node: Node) -> Node:
        with build.at(node.source):
            if node.op == "scatter":
                node = _as_scatter_with_combine(node) or node
            elif node.op == "update" and node.inputs[0] in totals:
                node = _as_whole_array_step(node) or node
            elif node.op == "select":
                is_private = all(len(users[x]) <= 2 for x in original.inputs[1:] if x in body.inputs)
                node = (
                    _as_unconditional_step(node, totals)
                    or (is_private and _as_extreme_step(node, totals))
                    or node
                )
        if any(x in totals and _term(node, x) for x in node.inputs):
            totals.add(node)
        return node

    return body.rewrite(respell)


def _term(step: Node, total: Node) -> Node | None:
    """What `step` combines `total` with, if that is what it does."""
    if step.shape != total.shape or step.inputs.count(total) != 1:
        return None
    is_first = step.inputs[0] is total
    return step.inputs[is_first] if step.op in COMBINERS or (step.op == "subtract" and is_first) else None


def _as_scatter_with_combine(scatter: Node) -> Node | None:
    """`h[k] += v`."""
    base, value, *indices = scatter.inputs
    old = next((x for x in value.inputs if x.op == "gather" and x.inputs == (base, *indices)), None)
    if scatter.attrs["combine"] or not scatter.attrs["unique"] or not (term := old and _term(value, old)):
        return None
    return build.make(
        "scatter", base, build.broadcast(term, value.shape), *indices, combine=value.op, unique=True
    )


def _as_whole_array_step(update: Node) -> Node | None:
    """`total.T[...] += x`."""
    (base, value), region = update.inputs, update.attrs["region"]
    old = next((x for x in value.inputs if x.op == "view" and x.inputs[0] is base), None)
    if not old or old.attrs["region"] != region or not (term := _term(value, old)):
        return None
    axes = [step.index(1) for step in region.steps if 1 in step]
    if sorted(axes) != list(range(base.ndim)) or build.transpose(base, axes).attrs.get("region") != region:
        return None
    turned = build.transpose(build.broadcast(term, value.shape), [axes.index(k) for k in range(base.ndim)])
    return build.make(value.op, base, turned)


def _as_unconditional_step(select: Node, totals: set[Node]) -> Node | None:
    """`np.where(condition, total + x, total)`."""
    condition, *sides = select.inputs
    for side in (0, 1):
        step, total = sides[side], sides[1 - side]
        if total in totals and select.shape == total.shape and (term := _term(step, total)):
            is_float_sum = step.op == "add" and step.dtype.kind == "f"
            neutral = (
                -0.0 if is_float_sum else identity("add" if step.op == "subtract" else step.op, step.dtype)
            )
            nothing = build.constant(neutral, step.dtype)
            choices = (nothing, term) if side else (term, nothing)
            return build.make(step.op, total, build.make("select", condition, *choices))
    return None


def _as_extreme_step(select: Node, totals: set[Node]) -> Node | None:
    """Python's `max(total, x)`, which passes over an `x` that is NaN."""
    condition, chosen, other = select.inputs
    if condition.op not in _EXTREMES or {chosen, other} != set(condition.inputs) or select.shape:
        return None
    op = _EXTREMES[condition.op] if condition.inputs[0] is chosen else _OPPOSITE[_EXTREMES[condition.op]]
    if select.dtype.kind != "f":
        return build.make(op, other, chosen) if totals & {chosen, other} else None
    if other not in totals:
        return None
    neutral = build.constant(identity(op, select.dtype), select.dtype)
    return build.make(op, other, build.make("select", build.make("equal", chosen, chosen), chosen, neutral))
