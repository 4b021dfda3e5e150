"""Single layers at the edges of what OpenVINO allows, and in its older opsets."""

import importlib
import itertools

import numpy as np
import pytest
from harness import assert_same, check

from fusecl.importers import load_model

from .models import normal, on_interpreter

CUBE, IMAGE = normal(3, 4, 5), normal(2, 4, 3, 5)
NOTHING = np.int64([])


@pytest.fixture
def matching(ov, tmp_path):
    """Loads a layer, once it gives what OpenVINO does. The first `inputs` operands are not constants."""
    nodes = importlib.import_module("openvino.opset15")
    factory = importlib.import_module("openvino.utils.node_factory").NodeFactory
    core, path = ov.Core(), tmp_path / "m.xml"

    def model_of(kind, opset, *operands, inputs=1, **attributes):
        arrays = list(map(np.asarray, operands))
        given, parameters = arrays[:inputs], [nodes.parameter(x.shape, x.dtype) for x in arrays[:inputs]]
        sources = [*parameters, *map(nodes.constant, arrays[inputs:])]
        layer = factory(f"opset{opset}").create(kind, sources, attributes)
        ov.save_model(ov.Model(list(map(nodes.result, layer.outputs())), parameters), path, False)
        compiled = core.compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
        model, expected = load_model(path), list(compiled(given).values())
        assert_same(list(model(*given).values()), expected)
        assert_same(list(on_interpreter(model, *given).values()), expected)
        return model

    return model_of


def pooling(before, after, rounding, excludes):
    window = {"kernel": [2, 2], "strides": [2, 2], "pads_begin": before, "pads_end": after}
    return window | {"rounding_type": rounding, "exclude-pad": excludes, "auto_pad": "explicit"}


def test_an_average_without_padding_does_not_count_the_overhang(matching):
    ones = np.ones((1, 1, 3, 3), np.float32)
    model = matching("AvgPool", 1, ones, **pooling([0, 0], [0, 0], "ceil", False))
    assert_same(list(check(model, ones).values()), [ones[..., :2, :2]])


@pytest.mark.parametrize("rounding", ["floor", "ceil", "ceil_torch"])
@pytest.mark.parametrize("pads", [([0, 0], [0, 0]), ([1, 0], [0, 0]), ([0, 0], [0, 1])])
def test_averages(matching, rounding, pads):
    for excludes in (False, True):
        matching("AvgPool", 14, IMAGE, **pooling(*pads, rounding, excludes))


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
@pytest.mark.parametrize(("before", "after"), [(-2, 3), (4, -3), (-5, 3), (-1, -2)])
def test_padding_one_side_and_cropping_the_other(matching, mode, before, after):
    matching("Pad", 12, CUBE, [0, 1, before], [-1, 0, after], pad_mode=mode)


@pytest.mark.parametrize("inputs", [1, 2])
@pytest.mark.parametrize(("axis", "batch_dims"), [(0, 0), (-1, 0), (1, 1), (2, 1), (1, -1)])
def test_gathering_out_of_range_gives_zeros(matching, inputs, axis, batch_dims):
    operands = CUBE, np.int32([[2, 5], [-6, -3], [4, 2**31 - 1]])
    model = matching("Gather", 8, *operands, axis, inputs=inputs, batch_dims=batch_dims)
    check(model, *operands[:inputs])


@pytest.mark.parametrize(
    ("starts", "stops", "steps", "masks"),
    [
        ([-9], [-9], [-1], {}),
        ([-(2**63), -5], [-4, 0], [-2, -1], {"end_mask": [0, 1]}),
        ([0, -6], [0, -9], [1, -1], {"ellipsis_mask": [1, 0]}),
        ([0, -4, -4], [0, -9, -9], [1, -1, -1], {"new_axis_mask": [1, 0, 0]}),
        ([-1, 2], [0, 0], [1, 1], {"begin_mask": [1, 0], "shrink_axis_mask": [1, 1]}),
    ],
)
def test_strided_slices(matching, starts, stops, steps, masks):
    kinds = "begin", "end", "new_axis", "shrink_axis", "ellipsis"
    unset = {f"{kind}_mask": [0] * len(starts) for kind in kinds}
    matching("StridedSlice", 1, CUBE, starts, stops, steps, **unset | masks)


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.int64])
@pytest.mark.parametrize("bounds", [(0.5, 7.2, 1.7), (5, -2, -2), (3, 3, 1)])
def test_a_range_of_opset_1_has_the_dtype_of_its_operands(matching, dtype, bounds):
    matching("Range", 1, *map(dtype, bounds), inputs=3)


@pytest.mark.parametrize(
    ("kind", "opset", "operands", "attributes"),
    [
        ("Reshape", 1, (normal(1, 1), NOTHING), {"special_zero": False}),
        ("Transpose", 1, (CUBE, NOTHING), {}),
        ("ReduceSum", 1, (CUBE, NOTHING), {"keep_dims": False}),
        ("ReduceMax", 1, (CUBE, [1, 1]), {"keep_dims": True}),
        ("Squeeze", 1, (normal(1, 3, 1), NOTHING), {}),
        ("Squeeze", 1, (normal(1, 3, 1), [0, 0]), {}),
        ("Unsqueeze", 1, (CUBE, [0, 0]), {}),
        *(("Broadcast", n, (normal(3, 4), [3, 2, 4], [0, 2]), {"mode": "explicit"}) for n in (1, 3)),
        *(
            ("MVN", 2, (IMAGE,), {"across_channels": across, "normalize_variance": divides, "eps": 0.1})
            for across, divides in itertools.product([False, True], repeat=2)
        ),
        *((kind, 1, (np.int32([0, 1, 2, 3, 7]),), {}) for kind in ("Sqrt", "Exp", "Erf", "Tanh")),
        ("MatMul", 1, (np.int8([[100, 100], [-9, 2]]), np.int8([[1, -2], [1, 0]])), {}),
    ],
)
def test_unusual_operands(matching, kind, opset, operands, attributes):
    matching(kind, opset, *operands, **attributes)


@pytest.mark.parametrize("mode", ["nearest", "linear_onnx", "cubic"])
def test_an_axis_that_keeps_its_extent_is_not_resampled(matching, mode):
    options = {"mode": mode, "shape_calculation_mode": "scales", "nearest_mode": "simple"}
    matching("Interpolate", 11, IMAGE, np.float32([2, 1.15]), [2, 3], **options)
