"""Layers whose extents are free, or come from the data, against OpenVINO."""

import numpy as np
import pytest
from harness import assert_same

import fusecl

from .models import normal
from .openvino_models import assert_agrees, on_openvino, opset, saved

f32 = np.float32
SHAPES = [(3, 4, 6, 8), (2, 4, 10, 12), (4, 4, 14, 6)]
WINDOW = {"strides": [2, 2], "pads_begin": [1, 1], "pads_end": [1, 1]}


def extents(o, x, axes):
    return o.gather(o.shape_of(x), axes, 0)


def rows(o, x):
    """As `(batch, time, 4)`."""
    return o.transpose(o.reduce_mean(x, [3]), [0, 2, 1])


def lstm(o, x):
    state = o.broadcast(f32(0), o.concat([extents(o, x, [0]), o.constant([1, 3])], 0))
    lengths = o.broadcast(extents(o, x, 2), extents(o, x, [0]))
    return o.lstm_sequence(
        rows(o, x), state, state, lengths, normal(1, 12, 4), normal(1, 12, 3), normal(1, 12), 3, "reverse"
    )


def suppression(o, x):
    scores = o.reduce_max(x, [3])
    return o.non_max_suppression(
        o.absolute(rows(o, x)), scores, o.constant(3), o.constant(f32(0.4)), o.constant(f32(1))
    )


def nearest(o, x, target, given):
    options = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor", "axes": [2, 3]}
    return o.interpolate(x, target, "nearest", given, **options)


FREE = {
    "attention": lambda o, x: o.scaled_dot_product_attention(*[rows(o, x)] * 3, causal=True),
    "gather": lambda o, x: o.gather(x, [-1, 0, 2], 2),
    "gather from data": lambda o, x: o.gather(x, o.convert(o.multiply(rows(o, x), f32(5)), np.int32), 2, 1),
    "strided slice": lambda o, x: o.strided_slice(
        x,
        [0, 0, -1, 1],
        o.subtract(o.shape_of(x), 1),
        [1, -1, 1, 2],
        [0, 1, 0, 0],
        [1, 1, 0, 0],
        shrink_axis_mask=[0, 0, 1, 0],
    ),
    "split": lambda o, x: o.split(x, 2, 2),
    "variadic split": lambda o, x: o.variadic_split(x, 3, [2, -1]),
    "pad": lambda o, x: o.pad(x, [0, 0, 1, -1], o.subtract(o.shape_of(x), 1), "constant"),
    "tile and roll": lambda o, x: o.roll(o.tile(x, extents(o, x, [0, 1])), [3], [2]),
    "eye": lambda o, x: o.eye(extents(o, x, 2), extents(o, x, 3), 1, "f32"),
    "running sum": lambda o, x: o.cum_sum(x, 2, exclusive=True),
    "top k": lambda o, x: o.topk(x, extents(o, x, 0), 2, "max", "index"),
    "scatter": lambda o, x: o.scatter_update(x, [1, 0], o.slice(x, [2], [4], [1], [2]), 2),
    "slice scatter": lambda o, x: o.slice_scatter(x, o.slice(x, [0], [-1], [1], [2]), [1], [99], [1], [2]),
    "max pool": lambda o, x: o.max_pool(
        x, **WINDOW, dilations=[1, 1], kernel_shape=[3, 3], rounding_type="ceil"
    ),
    "global pool": lambda o, x: o.adaptive_avg_pool(x, [1, 1]),
    "transposed": lambda o, x: o.convolution_backprop_data(x, normal(4, 2, 4, 4), **WINDOW),
    "nearest": lambda o, x: nearest(o, x, f32([2, 3]), "scales"),
    "nearest to sizes": lambda o, x: nearest(o, x, o.multiply(extents(o, x, [2, 3]), 2), "sizes"),
    "group norm": lambda o, x: o.group_normalization(x, normal(4), normal(4), 2, 1e-3),
    "lstm": lstm,
    "suppression": suppression,
}


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=[pytest.mark.heavy] * (x != "strided slice")) for x in FREE]
)
def test_one_trace_serves_all_extents(ov, tmp_path, name):
    x = opset().parameter([-1, 4, -1, -1], f32)
    path = saved(ov, tmp_path, FREE[name](opset(), x).outputs(), [x])
    compiled = fusecl.compile(fusecl.load_model(path), dynamic=True)
    for shape in SHAPES:
        assert_same(list(compiled(normal(*shape)).values()), on_openvino(ov, path, normal(*shape)))
    assert compiled.cache_info().traces == 1


@pytest.mark.parametrize("ends", [[1, -1], [-2, 6], [3, 2]])
def test_ends_and_counts_from_data(ov, tmp_path, ends):
    o = opset()
    x, given = o.parameter([-1, 6], f32), o.parameter([1, 2], np.int64)
    first, stop = o.split(o.squeeze(given, 0), 0, 2).outputs()
    results = [
        o.strided_slice(x, first, stop, [1], [0], [0]),
        o.strided_slice(x, first, stop, [1], [0], [0], shrink_axis_mask=[1]),
        o.topk(x, o.squeeze(o.absolute(stop), 0), 1, "min", "value"),
    ]
    assert_agrees(ov, saved(ov, tmp_path, results, [x, given]), normal(4, 6), np.int64([ends]))
