"""The passes in order."""

from collections.abc import Callable, Collection, Iterator
from functools import partial

from fusecl.ir.graph import Graph, Node, subgraphs
from fusecl.ir.plan import Edges
from fusecl.ir.primitives import Kind, kind_of
from fusecl.ir.target import Target
from fusecl.passes.algorithms.expand_ffts import expand_ffts
from fusecl.passes.algorithms.expand_thin_products import expand_thin_products
from fusecl.passes.algorithms.find_attention import find_attention
from fusecl.passes.algorithms.find_sorts import find_sorts
from fusecl.passes.algorithms.join_products import join_products
from fusecl.passes.algorithms.mirror_products import mirror_products
from fusecl.passes.algorithms.pad_channels import pad_channels
from fusecl.passes.algorithms.pair_products import pair_products
from fusecl.passes.algorithms.scale_products import scale_products
from fusecl.passes.algorithms.select_ends import select_ends
from fusecl.passes.algorithms.select_ranks import select_ranks
from fusecl.passes.algorithms.split_compactions import split_compactions
from fusecl.passes.algorithms.split_complex import split_complex
from fusecl.passes.algorithms.split_reductions import split_reductions
from fusecl.passes.algorithms.split_scatters import split_scatters
from fusecl.passes.algorithms.winograd import winograd
from fusecl.passes.choose_for_target import choose_for_target
from fusecl.passes.drop_empty import drop_empty
from fusecl.passes.fold_constants import fold_constants
from fusecl.passes.fold_scale_shift import fold_scale_shift
from fusecl.passes.fusion import fuse
from fusecl.passes.layouts.assign_layouts import assign_layouts
from fusecl.passes.layouts.fold_reorders import fold_reorders
from fusecl.passes.layouts.insert_reorders import insert_reorders
from fusecl.passes.layouts.preferences import Preferences
from fusecl.passes.loops.defer_products import defer_products
from fusecl.passes.loops.find_products import find_products
from fusecl.passes.loops.hoist_invariants import hoist_invariants
from fusecl.passes.loops.interleave_rows import interleave_rows
from fusecl.passes.loops.order_reads import order_reads
from fusecl.passes.loops.parallelise_loops import parallelise_loops
from fusecl.passes.loops.place_loops import place_loops
from fusecl.passes.loops.prune_carries import prune_carries
from fusecl.passes.loops.unroll_steps import unroll_steps
from fusecl.passes.merge_common import merge_common
from fusecl.passes.narrow_factors import narrow_factors
from fusecl.passes.plan_memory import plan_memory
from fusecl.passes.prune import prune
from fusecl.passes.share_prefixes import share_prefixes
from fusecl.passes.simplify import simplify
from fusecl.passes.sizes.copy_edges import copy_edges
from fusecl.passes.sizes.find_limits import find_limits

Pass = Callable[[Graph], Graph]

OPTIONAL = (
    *("simplify", "fold_constants", "merge_common", "fold_scale_shift", "expand_thin_products"),
    *("find_attention", "narrow_factors", "assign_layouts", "fold_reorders", "winograd", "fuse"),
    *("hoist_invariants", "parallelise_loops", "find_products", "defer_products", "place_loops"),
    *("pair_products", "mirror_products", "join_products", "share_prefixes", "pad_channels"),
    *("interleave_rows", "unroll_steps", "find_sorts", "select_ends", "select_ranks", "split_scatters"),
)
_RECURSIVE = (
    *("prune_carries", "expand_ffts", "parallelise_loops", "place_loops"),
    *("split_scatters", "split_reductions", "copy_edges", "find_limits"),
)
"""These enter subgraphs themselves, if need be. The others are run on each, the innermost first."""


def run_passes(
    graph: Graph,
    target: Target,
    layout: str | None = None,
    disabled: Collection[str] = (),
    edges: Edges | None = None,
) -> Iterator[tuple[str, Graph]]:
    """Each pass's name, and the graph after it."""
    preferences = Preferences(target, layout)
    passes: list[tuple[str, Pass]] = [
        ("prune", prune),
        ("choose_for_target", partial(choose_for_target, target=target)),
        ("drop_empty", drop_empty),
        ("scale_products", partial(scale_products, target=target)),
        ("prune_carries", prune_carries),
        ("expand_ffts", partial(expand_ffts, target=target)),
        ("split_complex", split_complex),
        ("simplify", simplify),
        ("fold_constants", fold_constants),
        ("merge_common", merge_common),
        ("hoist_invariants", hoist_invariants),
        ("parallelise_loops", parallelise_loops),
        ("find_products", find_products),
        ("defer_products", defer_products),
        ("pair_products", partial(pair_products, target=target)),
        ("place_loops", partial(place_loops, target=target)),
        ("interleave_rows", partial(interleave_rows, target=target)),
        ("unroll_steps", unroll_steps),
        ("fold_scale_shift", fold_scale_shift),
        ("share_prefixes", share_prefixes),
        ("join_products", partial(join_products, target=target)),
        ("expand_thin_products", partial(expand_thin_products, target=target)),
        ("mirror_products", mirror_products),
        ("find_attention", partial(find_attention, target=target)),
        ("find_sorts", find_sorts),
        ("select_ends", select_ends),
        ("select_ranks", partial(select_ranks, target=target)),
        ("narrow_factors", partial(narrow_factors, target=target)),
        ("pad_channels", partial(pad_channels, target=target)),
        ("split_compactions", partial(split_compactions, target=target)),
        ("split_scatters", partial(split_scatters, target=target)),
        ("split_reductions", partial(split_reductions, target=target)),
        ("assign_layouts", partial(assign_layouts, preferences=preferences)),
        ("insert_reorders", partial(insert_reorders, preferences=preferences)),
        ("fold_reorders", partial(fold_reorders, preferences=preferences)),
        ("winograd", partial(winograd, target=target)),
        ("order_reads", order_reads),
        *([("copy_edges", partial(copy_edges, edges=edges))] if edges else ()),
        ("find_limits", find_limits),
        ("fuse", partial(fuse, target=target, enabled="fuse" not in disabled)),
    ]
    disabled = {*disabled, *["find_attention"] * ("fuse" in disabled)}
    for name, run in passes:
        if name not in disabled or name == "fuse":
            graph = run(graph) if name in _RECURSIVE else _bodies_first(run, graph)
            yield name, graph
    yield "plan_memory", plan_memory(graph)


def _bodies_first(run: Pass, graph: Graph) -> Graph:
    def enter(_: Node, node: Node) -> Node:
        if kind_of(node) is not Kind.CONTROL:
            return node
        return node.with_attrs(**{role: _bodies_first(run, body) for role, body in subgraphs(node).items()})

    return run(graph.rewrite(enter) if any(kind_of(node) is Kind.CONTROL for node in graph.nodes) else graph)
