"""`to_device`."""

import numpy as np
import pytest
from harness import assert_same
from targets import device_like

import fusecl
from fusecl import Array, BlockingDesc, TensorDesc, compile, to_device

X = np.arange(2 * 5 * 3 * 2, dtype=np.float32).reshape(2, 5, 3, 2) + 1
LAYOUTS = ["NCHW", "bfyx", "NHWC", "byxf", "yxfb", *(f"b_fs_yx_fsv{n}" for n in (4, 8, 16, 32))]


def test_only_the_arrays_of_a_tree_move():
    tree = {"x": X, "rest": [np.float32(2), 0.5, 3, "text", None]}
    placed = to_device(tree)
    assert [type(x) for x in (placed["x"], *placed["rest"])] == [Array, Array, float, int, str, type(None)]
    assert_same(placed, tree)


def test_an_array_is_a_copy():
    x = np.ones(100_000, np.float32)
    placed = to_device(x)
    x[:] = 2
    placed.numpy()[:] = 3
    assert (np.asarray(placed.block_until_ready()) == 1).all()


@pytest.mark.parametrize("layout", [*LAYOUTS, BlockingDesc((3, 2, 2, 3, 2), (1, 0, 3, 2, 1))], ids=str)
def test_elements_lie_where_the_descriptor_says(layout):
    placed = to_device(X, layout=layout)
    assert placed.desc == TensorDesc(np.float32, X.shape, layout)
    assert_same(placed.numpy(), X)
    assert_same(placed.raw()[[placed.desc.offset(k) for k in range(X.size)]], X.ravel())


def test_a_result_keeps_the_layout_of_its_input_only_with_its_axes():
    kept, plain = compile(lambda x: (x + 1, x.transpose(0, 2, 1, 3) + 1))(to_device(X, layout="b_fs_yx_fsv4"))
    assert (kept.desc.layout, plain.desc.layout) == ("b_fs_yx_fsv4", "NCHW")
    assert_same((kept, plain), (X + 1, X.transpose(0, 2, 1, 3) + 1))


def test_an_array_keeps_what_is_not_given_anew():
    other = device_like("sse")
    placed = to_device(X, other, "NHWC")
    assert to_device(placed) is placed
    reordered, moved = to_device(placed, layout="yxfb"), to_device(placed, fusecl.default_device())
    assert (reordered.device, reordered.desc.layout) == (other, "yxfb")
    assert (moved.device, moved.desc.layout) == (fusecl.default_device(), "NHWC")
    assert_same((reordered, moved), (X, X))


@pytest.mark.parametrize(
    ("tree", "options", "message"),
    [
        (X, {"layout": "NC"}, "rank 2.*rank 4"),
        (X, {"layout": BlockingDesc((2, 5, 3, 3), (0, 1, 2, 3))}, "does not fit"),
        ([], {"layout": "blocked"}, "unknown layout"),
        ([], {"device": "abacus"}, "matches no device"),
        (np.array(["a"]), {}, "dtype <U1"),
        (np.ma.array(X), {}, "masked"),
    ],
)
def test_bad_arguments(tree, options, message):
    with pytest.raises(fusecl.Error, match=message):
        to_device(tree, **options)


def test_it_is_refused_while_tracing():
    with pytest.raises(fusecl.UnsupportedError, match="reorder"):
        compile(lambda x: to_device(x, layout="NHWC"))(X)


def test_an_array_compares_and_formats_as_its_values_do():
    values = fusecl.to_device(np.array([0.0, 1.0]))
    assert (values == 0).tolist() == [True, False] and (values != values).tolist() == [False, False]
    assert f"{fusecl.compile(np.mean)(values):.2f}" == "0.50"
