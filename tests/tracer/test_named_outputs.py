import numpy as np
import pytest
from harness import assert_same
from interpreted import run, traced

from fusecl import nn
from fusecl.ir.errors import ArgumentError, UnsupportedError
from fusecl.tracer.annotations import name, recording_names
from fusecl.tracer.boundary import call_inline
from fusecl.tracer.control_flow import fori_loop

X = np.array([-1, 2, -3, 4], np.float32)


def network(x):
    hidden = name(np.maximum(x, 0), "hidden")
    return {"total": hidden.sum(), "costly": np.exp(hidden)}


def test_requested_keys_and_tags_come_in_the_requested_order():
    result = run(network, X, outputs=["total", "hidden"])
    assert_same(result, {"total": np.float32(6), "hidden": np.array([0, 2, 0, 4], np.float32)})


def test_what_is_not_requested_is_not_computed():
    graph = traced(network, X, outputs=["hidden"]).graph.pruned()
    assert list(graph.outputs) == ["hidden"]
    assert {node.op for node in graph.nodes} == {"constant", "maximum"}


def test_without_a_request_tags_change_nothing():
    assert_same(run(network, X), network(X))


def test_views_of_one_value_keep_their_own_names_and_shapes():
    def program(x):
        shuffled = name(nn.channel_shuffle(x, groups=2, axis=0), "shuffle")
        name(name(shuffled.reshape(1, 6, 1, 1), "reshape")[None], "slice")

    result = run(program, np.arange(6.0).reshape(6, 1, 1, 1), outputs=["shuffle", "reshape", "slice"])
    assert [x.shape for x in result.values()] == [(6, 1, 1, 1), (1, 6, 1, 1), (1, 1, 6, 1, 1)]
    assert [x.ravel().tolist() for x in result.values()] == [[0, 3, 1, 4, 2, 5]] * 3


def test_a_tag_holds_the_value_at_that_moment():
    def program(x):
        name(x, "before")
        x += 1
        name(x, "after")

    x = X.copy()
    assert_same(run(program, x, outputs=["before", "after"]), {"before": X, "after": X + 1})
    np.testing.assert_array_equal(x, X + 1)


def test_an_inlined_function_with_outputs_keeps_its_tags_to_itself():
    def program(x):
        inner = [call_inline(lambda y=y: network(y), ["hidden"])["hidden"] for y in (x, -x)]
        name(inner[0] + inner[1], "hidden")

    assert_same(run(program, X, outputs=["hidden"]), {"hidden": abs(X)})


def test_tags_can_be_recorded_on_numpy():
    x = X.copy()
    with recording_names() as named:
        name(x, "before")[...] = 0
    name(x, "later")
    assert_same(named, {"before": X})


def test_any_text_is_a_name():
    odd = 'a "b" {c}\n*/'
    assert_same(run(lambda x: name(-x, odd), X, outputs=[odd]), {odd: -X})


@pytest.mark.parametrize(
    ("program", "outputs", "message"),
    [
        (network, ["hiden"], "no output named 'hiden'. The known names are: 'hidden', 'total', 'costly'"),
        (np.negative, ["y"], "none. Return a dict, or tag values with fusecl.name"),
        (network, "total", "a list of distinct names"),
        (network, ["total", "total"], "a list of distinct names"),
        (lambda x: {"y": name(x, "y") + 1}, ["y"], "both a key of the result and the name of another"),
        (lambda x: name(name(x, "y") + 1, "y"), None, r"test_named_outputs.py:\d+: .*given twice"),
        (lambda x: name(x, 3), None, "a name is a string"),
    ],
)
def test_mistakes(program, outputs, message):
    with pytest.raises(ArgumentError, match=message):
        traced(program, X, outputs=outputs)


def test_values_inside_loops_cannot_be_named():
    with pytest.raises(UnsupportedError, match="Name the result"):
        traced(lambda x: fori_loop(0, 2, lambda i, x: name(x, "step"), x), X)
