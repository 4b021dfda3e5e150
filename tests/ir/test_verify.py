import dataclasses

import numpy as np
import pytest

from fusecl.ir import build
from fusecl.ir.errors import InvalidGraphError
from fusecl.ir.graph import Graph
from fusecl.ir.interpreter import interpret
from fusecl.ir.layout import plain
from fusecl.ir.region import Region
from fusecl.ir.verify import verify

X = build.parameter("x", np.float32, (4,))
NEGATED = build.make("negative", X)
PART = build.slice_axis(NEGATED, 0, 1, 2)
GOOD = Graph.of("f", [X], {"y": PART})


def giving(node, **changes):
    return Graph.of("f", [X], {"y": dataclasses.replace(node, **changes)})


BROKEN = {
    "defined before it is used": GOOD.replace(nodes=(PART, NEGATED)),
    "defined once": GOOD.replace(nodes=(NEGATED, NEGATED, PART)),
    "every output is defined": GOOD.replace(nodes=(NEGATED,)),
    "inputs stand apart": GOOD.replace(inputs=(), nodes=(X, NEGATED, PART)),
    "effects are outputs": GOOD.replace(checks={"z": "out of range"}),
    "keeps its input's type": GOOD.replace(writes={"y": 0}),
    "the operation exists": giving(NEGATED, op="negate"),
    "its type is": giving(NEGATED, shape=(5,)),
    "inside its base": giving(PART, attrs={"region": Region.box([3], [2])}),
    "does not fit dims": giving(NEGATED, layout=plain((5,))),
    "no loop": giving(NEGATED, op="add", inputs=(X, build.constant(1, np.float64))),
}


@pytest.mark.parametrize("rule", BROKEN)
def test_a_broken_rule_is_named(rule):
    with pytest.raises(InvalidGraphError, match=rule):
        verify(BROKEN[rule])


def test_subgraphs_are_verified():
    kernel = build.make("fused", X, body=BROKEN["defined once"])
    with pytest.raises(InvalidGraphError, match="defined once"):
        verify(Graph.of("outer", [X], {"y": kernel}))


def test_a_graph_deeper_than_the_stack():
    node = X
    for _ in range(5001):
        node = build.make("negative", node)
    graph = Graph.of("deep", [X], {"y": node}).rewrite(lambda _, node: node)
    verify(graph)
    assert interpret(graph, [[1, 2, 3, 4]])["y"].tolist() == [-1, -2, -3, -4]
