"""Graphs and layouts with known answers."""

import gc
import re
import tracemalloc
import weakref

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal

import fusecl
from fusecl import BlockingDesc, TensorDesc, compile, nn, reorder, to_device

FOUR = np.float32([-1, 2, -3, 4]).reshape(1, 4, 1, 1)


def six_relus(x):
    for _ in range(6):
        x = nn.relu(x)
    return x


def test_six_relus_are_one_small_kernel():
    compiled = compile(six_relus)
    assert_array_equal(compiled(FOUR), np.float32([0, 2, 0, 4]).reshape(FOUR.shape), strict=True)
    assert len(compiled.lower(FOUR).kernels) == 1
    assert compiled.lower(FOUR).planned_bytes <= 80


@pytest.mark.parametrize("count", [4, pytest.param(20, marks=pytest.mark.heavy)])
def test_memory_does_not_grow_with_compiles(count):
    def held_after(sessions):
        for _ in range(sessions * count):
            compiled, x = compile(six_relus), to_device(FOUR)
            assert all(compiled(x).numpy().sum() == 6 for _ in range(20))
        gc.collect()
        stats = fusecl.default_device().memory_stats()
        # The sqlite3 cache inside pyopencl drops its dead weak references only in batches.
        return (stats.in_use, stats.reserved), sum(type(x) is not weakref.ref for x in gc.get_objects())

    (device_before, objects_before), (device_after, objects_after) = held_after(1), held_after(count)
    assert device_after == device_before
    assert objects_after - objects_before < count * count, "each compile leaves an object behind"


def test_runs_leave_no_events_behind():
    compiled, x, runs = compile(six_relus), to_device(FOUR), 1000
    compiled(x).numpy()
    tracemalloc.start()
    try:
        for _ in range(runs):
            compiled(x)
        compiled(x).numpy()
        gc.collect()
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < runs * 16, "no Python object is smaller than 16 bytes"


def test_named_values_survive_being_optimised_away():
    def graph(x):
        shuffled = fusecl.name(nn.channel_shuffle(x, groups=2, axis=0), "shuffle")
        reshaped = fusecl.name(shuffled.reshape(1, 6, 1, 1), "reshape")
        return fusecl.name(reshaped[None, :, :], "slice")

    shapes = {"shuffle": (6, 1, 1, 1), "reshape": (1, 6, 1, 1), "slice": (1, 1, 6, 1, 1)}
    results = compile(graph, outputs=list(shapes))(np.arange(6, dtype=np.float32).reshape(6, 1, 1, 1))
    assert list(results) == list(shapes)
    for name, shape in shapes.items():
        assert_array_equal(results[name], np.float32([0, 3, 1, 4, 2, 5]).reshape(shape), strict=True)


def test_a_fused_relu_keeps_its_name_and_its_inputs_layout():
    rows = np.float32([[[[1, 2, 3, 4, 5], [2, 2, 3, 4, 6], [3, 3, 3, 5, 1], [1, 1, 1, 1, 1]]]])
    x, w = to_device(rows, layout="yxfb"), np.float32([[[[1, 2, 1], [2, 1, 2]]]])
    compiled = compile(lambda x: {"relu": nn.relu(nn.conv2d(x, w, stride=(2, 1)))})
    results = compiled(x)
    assert list(results) == ["relu"] and results["relu"].desc.layout == "yxfb"
    assert results["relu"].numpy().tolist() == [[[[20, 27, 38], [17, 19, 19]]]]
    assert len(compiled.lower(x).kernels) == 1


@pytest.mark.parametrize(
    ("dims", "block_dims", "order", "plain", "index", "offset"),
    [
        ((1, 4, 2, 1), (1, 2, 2, 1, 2), (0, 1, 2, 3, 1), "NCHW", 5, 6),
        ((1, 4, 2, 2, 1), (1, 2, 2, 2, 1, 2), (0, 1, 2, 3, 4, 1), "NCDHW", 6, 5),
    ],
)
def test_offsets_in_a_blocked_tensor(dims, block_dims, order, plain, index, offset):
    desc = TensorDesc(np.float32, dims, BlockingDesc(block_dims, order))
    assert (desc.offset(index), desc.layout) == (offset, "blocked")
    assert TensorDesc(np.float32, dims, plain).offset(index) == index


@pytest.mark.parametrize(
    ("name", "order", "plain"), [("NHWC", (0, 2, 3, 1), "NCHW"), ("NDHWC", (0, 2, 3, 4, 1), "NCDHW")]
)
def test_channels_last(name, order, plain):
    for dims in ((1, 3, 4, 5, 6)[: len(order)], (1,) * len(order)):
        assert TensorDesc(np.float32, dims, name).blocking.order == order
        assert TensorDesc(np.float32, dims, name) != TensorDesc(np.float32, dims, plain)


def test_a_layout_of_the_wrong_rank_names_both_ranks():
    with pytest.raises(ValueError, match=r"rank 2.*rank 3"):
        TensorDesc(np.float32, (1, 3, 32), "NC")


def test_the_default_descriptor_is_an_empty_nchw_one():
    assert (TensorDesc().layout, TensorDesc().dims) == ("NCHW", ())


def test_the_execution_graph_of_a_first_conv():
    rng = np.random.default_rng(0)
    x, w, b = (rng.integers(-3, 4, shape).astype(np.float32) for shape in ((2, 3, 16, 16), (16, 3, 3, 3), 16))

    def layer(x):
        return nn.relu(nn.conv2d(x, w, b, padding=1))

    unfolded = compile(layer, layout="b_fs_yx_fsv4", disable=["fold_reorders"])
    steps = unfolded.lower(x).exec_graph()
    assert [step.type for step in steps] == ["Input", "Conv_Activ", "Reorder", "Output"]
    assert steps[1].layout == "b_fs_yx_fsv4"
    edges = re.findall(r"(\w+) -> (\w+)", unfolded.lower(x).dot())
    assert (len(edges), len({end for edge in edges for end in edge})) == (6, 4 + 3)

    folded = compile(layer, layout="b_fs_yx_fsv4")
    assert [step.type for step in folded.lower(x).exec_graph()] == ["Input", "Conv_Activ", "Output"]
    for compiled in (unfolded, folded):
        assert_array_equal(compiled(x), layer(x), strict=True)


def test_global_max_pool_of_yxfb():
    x = to_device(np.float32([[[[-0.5, 1, 0.5], [2, 1.5, -0.5], [0, -1, 0.5]]]]), layout="yxfb")
    assert compile(nn.global_max_pool)(x).numpy().ravel().tolist() == [2]


@pytest.mark.parametrize(
    ("shape", "size", "stride"),
    [
        pytest.param((16, 64, 112, 112), 7, 1, marks=pytest.mark.heavy),
        ((2, 64, 28, 112), 7, 1),
        ((4, 2048, 7, 7), 3, 2),
    ],
)
def test_int8_max_pool_through_fsv4(shape, size, stride):
    x = np.random.default_rng(0).integers(-128, 128, shape, np.int8)
    expected = x
    for axis in (2, 3):
        expected = np.moveaxis(sliding_window_view(expected, size, axis), -1, 0).max(axis=0)
    for layout in ("b_fs_yx_fsv4", "bfyx"):
        pool = compile(
            lambda x, to: reorder(nn.max_pool2d(reorder(x, to), size, stride), "bfyx"), layout=layout
        )
        assert_array_equal(pool(x, layout), expected[:, :, ::stride, ::stride], strict=True)


@pytest.mark.parametrize("layout", [f"b_fs_yx_fsv{block}" for block in (4, 8, 16, 32)])
def test_unused_lanes_never_count(layout):
    def sums(x):
        return np.exp(x).sum(1), reorder(np.exp(x), layout).sum(1)

    for result in compile(sums)(to_device(np.zeros((1, 17, 2, 2), np.float32), layout=layout)):
        assert_array_equal(result.numpy(), np.full((1, 2, 2), 17, np.float32), strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_pool_padding_never_counts_but_real_zeros_do(dtype):
    def pools(x):
        return nn.max_pool2d(x, 3, 1, 1), nn.max_pool2d(np.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1))), 3, 1)

    padded, zeros_around = compile(pools)(np.full((1, 1, 3, 3), -5, dtype))
    assert padded.tolist() == [[[[-5] * 3] * 3]]
    assert zeros_around.tolist() == [[[[0, 0, 0], [0, -5, 0], [0, 0, 0]]]]
