"""`load_model(path, outputs)`, and the error that leads to it."""

import numpy as np
import onnx
import pytest
from harness import assert_same, check

from fusecl.importers import load_model
from fusecl.ir.errors import ArgumentError, UnsupportedError

from .models import normal, parsed

X, W = normal(2, 3), normal(3, 4)
GRAPH = """(float[n, 3] x, bool c, string[1] words, map(int64, float) table) => (string[1] text) {
    logits = MatMul(x, w)  hidden = Relu(logits)  fused = com.microsoft.Gelu(logits)
    chosen = If<then_branch = t() => (float[n, 4] a) { a = Neg(hidden) },
                else_branch = f() => (float[n, 4] b) { b = Identity(logits) }>(c)
    odd = own.Mystery(hidden, unused)  tiny = Cast<to=24>(hidden)  bent = Neg<up=1, down=2>(odd)
    text = StringNormalizer(words) }"""


@pytest.fixture
def path(tmp_path):
    proto = parsed(GRAPH, w=W, unused=W)
    onnx.external_data_helper.set_external_data(unused := proto.graph.initializer[1], "missing.bin")
    unused.ClearField("raw_data")
    (tmp_path / "m.onnx").write_bytes(proto.SerializeToString())
    return tmp_path / "m.onnx"


def test_one_error_lists_all_that_a_file_lacks(path):
    with pytest.raises(UnsupportedError) as caught:
        load_model(path)
    for text in (
        "own.Mystery at 'odd'",
        "StringNormalizer at 'text'",
        "Neg with the attribute 'up' at 'bent'",
        "Neg with the attribute 'down' at 'bent'",
        "the element type STRING at 'words', 'text'",
        "the element type FLOAT8E8M0 at 'tiny'",
        "an input that holds a map at 'table'",
        "outputs=[",
    ):
        assert text in str(caught.value)


def test_what_the_outputs_do_not_need_is_dropped(path):
    model = load_model(path, ["hidden", "w", "x", "hidden"])
    assert repr(model).endswith(
        "(x: float32[n, 3]) -> hidden: float32[n, 4], w: float32[3, 4], x: float32[n, 3]>"
    )
    assert_same(check(model, X), {"hidden": np.maximum(X @ W, 0), "w": W, "x": X})


def test_a_branch_keeps_what_it_captures(path):
    model = load_model(path, outputs="chosen")
    assert_same(model(X, np.array(True)), {"chosen": -np.maximum(X @ W, 0)})


def test_a_tensor_whose_type_cannot_be_inferred(path):
    model = load_model(path, ("fused",))
    assert str(model.outputs[0]) == "fused: ?[...]" and model(X)["fused"].shape == (2, 4)


@pytest.mark.parametrize(
    ("outputs", "text"),
    [
        (["logit"], "no tensor 'logit'. The nearest names are 'logits'"),
        ("zzzz", "no tensor 'zzzz'. Its outputs are 'text'"),
        ([""], "no tensor ''"),
        ([], "one or more tensors"),
        ([0], "one or more tensors"),
        (3, "one or more tensors"),
    ],
)
def test_wrong_names(path, outputs, text):
    with pytest.raises(ArgumentError, match=text):
        load_model(path, outputs)
