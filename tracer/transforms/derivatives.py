"""`jvp`, `vjp` and `value_and_grad` while a function is being traced."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from fusecl.ir import build
from fusecl.ir.errors import ArgumentError, DTypeError, ShapeError
from fusecl.ir.graph import Graph, Node
from fusecl.ir.surgery import cut, placeholder, residuals
from fusecl.tracer.arrays.array import as_node, wrap
from fusecl.tracer.control_flow.carry import LeafType, Values, subscripts
from fusecl.tracer.trace import operation
from fusecl.tracer.transforms.algebra import is_inexact, or_zeros, zeros_like
from fusecl.tracer.transforms.control_cotangents import REVERSE
from fusecl.tracer.transforms.control_tangents import FORWARD
from fusecl.tracer.transforms.staging import Staged, splice
from fusecl.tracer.transforms.tangents import Mode, push_forward
from fusecl.tracer.transforms.traits import Trait, Traits
from fusecl.tracer.transforms.transpose import Cotangent, pull_back
from fusecl.tracer.transforms.usage import Usage, Zeros


class NotScalarError(ShapeError, TypeError):
    """A result that has no gradient. JAX raises `TypeError` here."""


class _Linearized:
    """A function of `primals`, with the tangents of its main result: the one that is not `aux`."""

    def __init__(
        self,
        function: Callable[[Any], Any],
        primals: Values,
        shared: Any,
        has_aux: bool,
        is_forward: bool,
    ) -> None:
        def call(arrays: list[Any]) -> Any:
            result = function(primals.tree(arrays))
            with operation():
                if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
                    raise DTypeError(f"with has_aux=True the function must return a pair, not {result!r}")
                self.main = _types_of(Values.of(result[0] if has_aux else result))
            return result

        with operation():
            given = primals.nodes()
        self.staged = Staged(call, primals.leaf_types, shared, differentiates=True)
        self.operands, graph = [*given, *self.staged.others], self.staged.graph
        self.inputs = graph.inputs
        self.seeds = [placeholder(x) for x in given]
        seeds = [*(x if is_inexact(x) else None for x in self.seeds), *[None] * len(self.staged.others)]
        self.traits = Traits()
        for k, (x, seed) in enumerate(zip(self.inputs, self.seeds, strict=False)):
            self.traits[x] = self.traits[seed] = Trait(origins=1 << k)
        mode = Mode(FORWARD if is_forward else REVERSE, is_forward, self.traits)
        self.outputs, self.tangents = push_forward(graph, self.inputs, seeds, mode, len(self.main.leaf_types))

    def pulled(self, cotangents: Sequence[Node], usage: Usage) -> list[Node]:
        shares = pull_back(self.tangents, [Cotangent(x, usage) for x in cotangents], self.seeds, self.traits)
        return [x.node if x else zeros_like(seed) for x, seed in zip(shares, self.seeds, strict=True)]

    def finish(self, extra: Sequence[Node], tangents: Sequence[Node] = ()) -> tuple[Any, list[Node]]:
        """The function's result in the outer trace, and the nodes `extra` there."""
        graph = cut("derivative", [*self.inputs, *self.seeds[: len(tangents)]], [*self.outputs, *extra])
        nodes, count = splice(graph, [*self.operands, *tangents]), len(self.outputs)
        return self.staged.result.traced(self.staged.finish(nodes[:count])), nodes[count:]


def _types_of(values: Values) -> Values:
    """Without the arrays, which must not outlive their trace."""
    return values._replace(leaves=[None] * len(values.leaves))


def _conforming(tree: Any, like: Values, what: str, of: str) -> list[Node]:
    """The leaves of `tree`, which must have the nesting and the types of `like`. Python numbers yield."""
    structure, absent = like.structure
    try:
        leaves = [x for x, is_none in zip(structure.flatten_up_to(tree), absent, strict=True) if not is_none]
    except ValueError:
        raise DTypeError(
            f"{what} must be nested like {of}, {like.tree(['*'] * len(like.leaf_types))}"
        ) from None
    nodes = []
    for leaf, leaf_type, path in zip(leaves, like.leaf_types, like.paths(), strict=True):
        # Nothing depends on the tangent of an integer, so anything may stand for it.
        if leaf_type.dtype.kind not in "fc":
            nodes.append(build.full(leaf_type.shape, 0, leaf_type.dtype))
            continue
        leaf_type.joined(LeafType.of(leaf), f"{of}{subscripts(path)} and {what}{subscripts(path)}")
        nodes.append(as_node(leaf, leaf_type.dtype))
    return nodes


def _require_inexact(leaf_type: LeafType, name: str, cure: str) -> None:
    if leaf_type.dtype.kind not in "fc":
        raise DTypeError(
            f"{name} has the dtype {leaf_type.dtype}, but only floats have derivatives. {cure}, or "
            "make it a float: write 1.0 for 1, or use astype"
        )


def _primals(primals: Sequence[Any]) -> Values:
    values = Values.of(tuple(primals))
    for leaf_type, path in zip(values.leaf_types, values.paths(), strict=True):
        _require_inexact(leaf_type, f"primals{subscripts(path)}", "Close over it")
    return values


def jvp(function: Callable[..., Any], primals: Any, tangents: Any, has_aux: bool) -> tuple[Any, ...]:
    with operation():
        if not all(isinstance(x, tuple | list) for x in (primals, tangents)):
            raise DTypeError(
                "jvp takes primals and tangents as tuples of arguments, as in jvp(f, (x,), (v,))"
            )
        values = _primals(primals)
        directions = _conforming(tuple(tangents), values, "tangents", "primals")
    linear = _Linearized(lambda args: function(*args), values, (), has_aux, is_forward=True)
    with operation():
        result, dots = linear.finish(list(map(or_zeros, linear.tangents, linear.outputs)), directions)
        return (
            (result[0], linear.main.traced(dots), result[1])
            if has_aux
            else (result, linear.main.traced(dots))
        )


class Transposed(NamedTuple):
    """The backward half of a `vjp`."""

    graph: Graph
    """From residuals and the cotangents of the results to those of the primals."""
    primals: Values
    results: Values

    def apply(self, kept: Sequence[Any], cotangent: Any) -> Any:
        with operation():
            cotangents = _conforming(cotangent, self.results, "cotangent", "result")
            return self.primals.traced(splice(self.graph, [*map(as_node, kept), *cotangents]))


def vjp(
    function: Callable[..., Any], primals: tuple[Any, ...], has_aux: bool
) -> tuple[Any, list[Any], Transposed]:
    """The function's result, the residuals, and what turns those and a cotangent into gradients."""
    with operation():
        values = _primals(primals)
    linear = _Linearized(lambda args: function(*args), values, (), has_aux, is_forward=False)
    with operation():
        cotangents = [placeholder(x) for x in linear.outputs[: len(linear.tangents)]]
        gradients = linear.pulled(cotangents, Usage(Zeros.DROPPED))
        kept = residuals(gradients, linear.inputs, cotangents)
        backward = Transposed(
            cut("pullback", [*kept, *cotangents], gradients), _types_of(values), linear.main
        )
        result, kept = linear.finish(kept)
        return result, list(map(wrap, kept)), backward


def _check_loss(main: Values, holomorphic: bool) -> None:
    if not main.structure[0].is_leaf() or not main.leaf_types:
        outline = main.tree(["*"] * len(main.leaf_types))
        raise DTypeError(
            f"a gradient needs a function that returns one scalar, not {outline}. "
            "To return more beside it, return (scalar, more) and pass has_aux=True"
        )
    dtype, shape, _ = main.leaf_types[0]
    if shape:
        raise NotScalarError(
            f"a gradient needs a function that returns a scalar, but the result has shape {shape}. Reduce it "
            "with .sum() or .mean(), or use vjp or vmap"
        )
    if dtype.kind != ("c" if holomorphic else "f"):
        raise DTypeError(
            f"a gradient needs a float result, or a complex one with holomorphic=True, but the result has "
            f"the dtype {dtype} and holomorphic is {holomorphic}"
        )


def value_and_grad(
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    argnums: tuple[int, ...],
    has_aux: bool,
    holomorphic: bool,
    allow_int: bool,
) -> tuple[Any, tuple[Any, ...]]:
    """The function's result, and a gradient for each of `argnums`."""
    with operation():
        positions = [k % len(args) for k in argnums if -len(args) <= k < len(args)]
        if len(set(positions)) != len(argnums):
            raise ArgumentError(
                f"argnums={argnums} must name distinct positional arguments, but the call has {len(args)}. "
                "Pass the differentiated arguments by position"
            )
        values = Values.of(tuple(args[k] for k in positions))
        for leaf_type, (index, *path) in zip(values.leaf_types, values.paths(), strict=True):
            name = f"argument {positions[index]}{subscripts(path)}"
            if not allow_int:
                _require_inexact(leaf_type, name, "Leave it out of argnums")
            if holomorphic and leaf_type.dtype.kind == "f":
                raise DTypeError(f"with holomorphic=True {name} must be complex, not {leaf_type.dtype}")

    def call(chosen: tuple[Any, ...]) -> Any:
        replaced = dict(zip(positions, chosen, strict=True))
        return function(*(replaced.get(k, x) for k, x in enumerate(args)), **kwargs)

    shared = [x for k, x in enumerate(args) if k not in positions], kwargs
    linear = _Linearized(call, values, shared, has_aux, is_forward=False)
    with operation():
        _check_loss(linear.main, holomorphic)
        result, gradients = linear.finish(
            linear.pulled([build.constant(1, linear.main.leaf_types[0].dtype)], Usage())
        )
        return result, values.traced(gradients)
