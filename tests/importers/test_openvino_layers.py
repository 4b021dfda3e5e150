"""Every layer and attribute against OpenVINO. The cases of a family stand side by side in one file."""

import re
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import fusecl
from fusecl.importers.openvino.layers.registry import LAYERS

from .models import normal
from .openvino_models import assert_agrees, case, saved_side_by_side

f32, i32 = np.float32, np.int32
BOTH = (False, True)
ROWS, CUBE, IMAGE = normal(3, 7), normal(3, 4, 5), normal(2, 4, 5, 6)
WHOLE = i32([[-7, 7, 0, 5], [9, -8, 3, -1]])
DIVISORS = i32([2, -3, 4, -5])


def elementwise():
    unit, signs = np.tanh(ROWS) * f32(0.9), ROWS > 0
    yield from (case(kind, 1, unit) for kind in ("Abs", "Ceiling", "Floor", "Negative", "Sign"))
    yield from (case(kind, 1, unit) for kind in ("Acos", "Asin", "Atan", "Cos", "Cosh", "Sin", "Sinh", "Tan"))
    yield from (case(kind, 9, x) for kind, x in {"Acosh": 2 + unit, "Asinh": unit, "Atanh": unit}.items())
    yield case("Log", 1, 2 + unit)
    yield case("SoftSign", 9, ROWS)
    yield case("Selu", 1, ROWS, f32([1.5]), f32([0.7]))
    special = f32([np.nan, np.inf, -np.inf, 1])
    yield from (case(kind, 10, special) for kind in ("IsNaN", "IsFinite"))
    yield case("IsInf", 10, special, detect_negative=False, detect_positive=True)
    for mode in ("half_to_even", "half_away_from_zero"):
        yield case("Round", 5, f32([-2.5, -1.5, -0.4, 0.5, 1.5, 2.5, 2.7]), mode=mode)
    for kind in ["Equal", "NotEqual", "Greater", "GreaterEqual", "Less", "LessEqual"]:
        yield case(kind, 1, WHOLE, DIVISORS, inputs=2)
    yield from (case(kind, 1, WHOLE, DIVISORS, inputs=2) for kind in ("Mod", "FloorMod", "Divide"))
    yield case("Divide", 1, WHOLE, DIVISORS, m_pythondiv=False)
    yield from (case(kind, 1, ROWS * 4, f32([1.5])) for kind in ("Mod", "FloorMod"))
    yield from (case(f"Logical{kind}", 2, signs, signs[0], inputs=2) for kind in ("And", "Or", "Xor"))
    yield case("LogicalNot", 1, signs)
    yield from (case(f"Bitwise{kind}", 13, WHOLE, DIVISORS) for kind in ("And", "Or", "Xor"))
    yield case("BitwiseNot", 13, WHOLE)
    yield from (case(f"Bitwise{side}Shift", 15, WHOLE, i32([2])) for side in ("Left", "Right"))
    yield case("Select", 1, signs[0], ROWS, f32(2), inputs=2)
    yield case("Clamp", 1, WHOLE, min=-2.5, max=1e30)
    for x, to in product(
        (f32([0, 1.7, 0.6, 2.5, 100]), i32([-300, -1, 0, 300])), ("u8", "i8", "i32", "boolean")
    ):
        yield case("Convert", 1, x, destination_type=to)
    yield case("ConvertLike", 1, WHOLE, f32(0))


def fake_quantisation():
    per_channel = np.abs(normal(1, 4, 1, 1)) + f32(0.5)
    for levels in (256, 255, 16):
        yield case("FakeQuantize", 1, IMAGE, f32(-1.28), f32(1.27), f32(-1.28), f32(1.27), levels=levels)
        yield case(
            "FakeQuantize",
            1,
            IMAGE,
            -per_channel,
            per_channel,
            0 * per_channel,
            2 * per_channel,
            levels=levels,
        )
    yield case("FakeQuantize", 1, np.arange(-2, 10, dtype=f32) / 2, f32(0), f32(4), f32(0), f32(8), levels=5)
    yield case("FakeQuantize", 1, IMAGE, f32(-1), f32(1), f32(3), f32(-2), levels=256)
    yield case("FakeQuantize", 1, f32([-1.4, -1, -0.4, 0.6, 1, 1.4]), *f32([1, -1, 0, 4]), levels=5)


def reductions():
    for kind, keeps in product(("ReduceL1", "ReduceL2"), BOTH):
        yield case(kind, 4, CUBE, [0, -1], keep_dims=keeps)
    yield from (case(f"ReduceLogical{kind}", 1, CUBE > 0, [1], keep_dims=False) for kind in ("And", "Or"))
    for exclusive, reverse in product(BOTH, BOTH):
        yield case("CumSum", 3, CUBE, -2, exclusive=exclusive, reverse=reverse)
    yield case("CumSum", 3, WHOLE, 0)
    for mode, sort in product(("max", "min"), ("value", "index")):
        yield case("TopK", 11, np.round(ROWS), 3, axis=1, mode=mode, sort=sort, stable=True)
    yield case("TopK", 3, CUBE, 2, axis=-2, mode="max", sort="value", index_element_type="i64")
    yield case("NonZero", 3, CUBE > 1, output_type="i32")
    yield from (case("Unique", 10, np.round(ROWS), sorted=ordered) for ordered in BOTH)
    yield from (
        case("Bucketize", 3, np.round(ROWS), f32([-1, 0, 0.5]), with_right_bound=x, output_type="i64")
        for x in BOTH
    )


def normalisations():
    yield case("GroupNormalization", 12, IMAGE, normal(4), normal(4) + 1, num_groups=2, epsilon=0.01)
    for axes, mode in product(([1], [1, 2, 3], [-1]), ("add", "max")):
        yield case("NormalizeL2", 1, IMAGE, axes, eps=2.0, eps_mode=mode)
    yield case("BatchNormInference", 5, IMAGE, *normal(3, 4), normal(4) ** 2, epsilon=0.1)


def products():
    q, k, v = normal(2, 3, 4, 8), normal(2, 3, 6, 8), normal(2, 3, 6, 8)[::-1].copy()
    kind, allowed = "ScaledDotProductAttention", (normal(2, 1, 4, 6) > 0) | (np.arange(6) == 0)
    yield case(kind, 13, q, k, v, inputs=3, causal=False)
    yield case(kind, 13, k, k, v, inputs=3, causal=True)
    yield case(kind, 13, q, k, v, allowed, inputs=4, causal=False)
    yield case(kind, 13, q, k, v, normal(1, 1, 4, 6), f32(0.7), inputs=4, causal=False)
    yield case(kind, 13, q, k, v, normal(1, 1, 4, 6), f32(0.7), inputs=5, causal=False)
    yield case(kind, 13, q, k, v, f32(0), f32(0.2), inputs=3, causal=False)
    yield case("Einsum", 7, CUBE, normal(5, 4), inputs=2, equation="aAb,bA->Aa")
    yield case("Einsum", 7, IMAGE, normal(6, 2), equation="...i,ij->...j")


def shapes():
    yield from (case("Tile", 1, ROWS, repeats) for repeats in ([2], [2, 1], [2, 1, 3]))
    yield case("Roll", 7, CUBE, [1, -7], [0, -1])
    yield case("Reverse", 1, CUBE, [0, 2], mode="index")
    yield case("Reverse", 1, CUBE, [False, True, True], mode="mask")
    yield case("Eye", 9, i32(3), i32(4), i32(1), i32([2]), inputs=3, output_type="f32")
    for mode in ("blocks_first", "depth_first"):
        yield case("DepthToSpace", 1, normal(1, 8, 2, 3), mode=mode, block_size=2)
        yield case("SpaceToDepth", 1, normal(1, 3, 4, 6), mode=mode, block_size=2)
    yield case("SpaceToBatch", 2, IMAGE, [1, 1, 2, 3], [0, 0, 1, 2], [0, 0, 0, 1])
    yield case("BatchToSpace", 2, normal(12, 2, 3, 2), [1, 1, 2, 3], [0, 0, 1, 2], [0, 0, 0, 1])
    yield case("SliceScatter", 15, CUBE, normal(3, 2, 3), [3, 0], [0, 9], [-2, 2], [1, 2], inputs=2)


def indexing():
    places, updates = i32([[0, 2, 2], [1, 1, -1], [6, 0, 3]]), normal(3, 3)
    yield case("GatherElements", 6, ROWS, places, inputs=2, axis=1)
    for version, batch_dims in product((5, 8), (0, 2)):
        yield case(
            "GatherND", version, IMAGE, np.abs(WHOLE)[..., None, None] % 2, inputs=2, batch_dims=batch_dims
        )
    yield case("ScatterUpdate", 3, CUBE, i32([[3], [0]]), normal(3, 2, 1, 5), 1, inputs=3)
    yield case("ScatterNDUpdate", 4, CUBE, i32([[2, 1], [0, 3]]), normal(2, 5), inputs=3)
    for how in ("sum", "sub", "prod", "min", "max"):
        yield case(
            "ScatterNDUpdate", 15, CUBE, i32([[2, 1], [0, -1], [2, 1]]), normal(3, 5), inputs=3, reduction=how
        )
    yield case("ScatterElementsUpdate", 3, ROWS, places[2:], updates[2:], 1, inputs=3)
    for how, keeps in product(("sum", "prod", "min", "max", "mean"), BOTH):
        yield case(
            "ScatterElementsUpdate",
            12,
            ROWS,
            places,
            updates,
            -1,
            inputs=3,
            reduction=how,
            use_init_val=keeps,
        )
    yield case(
        "ScatterElementsUpdate", 12, WHOLE, i32([[1, 1]]), i32([[-4, -8]]), 1, inputs=3, reduction="mean"
    )
    yield case("OneHot", 1, places, 4, f32(2), f32(-1), axis=1)
    yield case("OneHot", 16, places, 4, i32(1), i32(0), axis=-1, negative_indices_mode="normalize")
    yield case("ReverseSequence", 1, CUBE, i32([2, 5, 1]), inputs=2, batch_axis=0, seq_axis=2)


def windows():
    window = {"strides": [2, 3], "dilations": [2, 1], "pads_begin": [1, 0], "pads_end": [2, 1]}
    for rule, extents in product(
        ("explicit", "valid", "same_upper", "same_lower"), ([], [[10, 17]], [[14, 20]])
    ):
        options = window | {"auto_pad": rule, "output_padding": [1, 0]}
        yield case("ConvolutionBackpropData", 1, IMAGE, normal(4, 3, 3, 3), *extents, **options)
    yield case("GroupConvolutionBackpropData", 1, IMAGE, normal(2, 2, 3, 3, 2), **window)
    yield from (case("Col2Im", 15, normal(*batch, 8, 6), [5, 6], [2, 2], **window) for batch in ([], [2]))
    yield case("AdaptiveMaxPool", 8, np.round(IMAGE), [2, 4], index_element_type="i32")


def resizing():
    transforms = ["half_pixel", "pytorch_half_pixel", "asymmetric", "tf_half_pixel_for_nn", "align_corners"]
    roundings = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "simple"]
    filters = ["linear", "linear_onnx", "cubic", "bilinear_pillow", "bicubic_pillow"]
    modes = [{"mode": x} for x in filters] + [{"mode": "nearest", "nearest_mode": x} for x in roundings]
    modes.append({"mode": "linear", "antialias": True})
    targets = [
        ("sizes", [8, 4]),
        ("scales", f32([0.5, 0.75])),
        ("sizes", [1, 12]),
        ("scales", f32([1.5, 2.25])),
    ]
    for mode, transform, (given, target) in product(modes, transforms, targets):
        options = mode | {"coordinate_transformation_mode": transform, "shape_calculation_mode": given}
        yield case("Interpolate", 11, IMAGE, target, [2, 3], **options)


def other_resizing():
    padded = {"pads_begin": [0, 0, 1, 0], "pads_end": [0, 0, 2, 1], "cube_coeff": -0.5}
    for given, mode in product(("sizes", "scales"), ("nearest", "linear_onnx", "cubic", "linear")):
        yield case(
            "Interpolate",
            4,
            IMAGE,
            [16, 14],
            f32([2, 2]),
            [2, 3],
            mode=mode,
            shape_calculation_mode=given,
            **padded,
        )
    yield case("Interpolate", 11, IMAGE, [2, 4, 7, 3], mode="linear_onnx", shape_calculation_mode="sizes")
    for mode, aligns in product(("nearest", "linear", "cubic"), BOTH):
        yield case("Interpolate", 1, IMAGE, [8, 4], axes=[2, 3], mode=mode, align_corners=aligns)
    for sizes in ([2, 3, 4], [4, 2, 6]):
        options = {"mode": "linear", "antialias": True, "shape_calculation_mode": "sizes"}
        yield case("Interpolate", 11, IMAGE[None], sizes, [2, 3, 4], **options)
    for mode in ("nearest", "linear_onnx", "cubic"):
        options = {"mode": mode, "shape_calculation_mode": "scales"}
        yield case("Interpolate", 11, normal(1, 1, 2, 41), f32([2, 1 / 41]), [2, 3], **options)
        yield case("Interpolate", 11, np.uint8(IMAGE**2 * 20), f32([1.43, 0.73]), [2, 3], **options)


def sampling():
    modes = product(("bilinear", "bicubic", "nearest"), ("zeros", "border", "reflection"), BOTH)
    for mode, padding, aligns in modes:
        options = {"mode": mode, "padding_mode": padding, "align_corners": aligns}
        yield case("GridSample", 9, IMAGE, normal(2, 3, 4, 2), inputs=2, **options)


def sequence(kind, *operands, **attributes):
    activations = {"RNN": ["tanh"], "GRU": ["sigmoid", "tanh"], "LSTM": ["sigmoid", "tanh", "tanh"]}[kind]
    return case(
        f"{kind}Sequence", 5, *operands, hidden_size=4, activations=activations, clip=0.0, **attributes
    )


def recurrences():
    x, forms = normal(3, 5, 2), {"RNN": (1, 1), "GRU": (3, 1), "LSTM": (4, 2)}
    for (kind, (gates, states)), direction in product(forms.items(), ("forward", "reverse", "bidirectional")):
        n = 1 + (direction == "bidirectional")
        weights = normal(n, 4 * gates, 2), normal(n, 4 * gates, 4) / 2, normal(n, 4 * gates)
        for lengths in ([5, 5, 5], [2, 5, 1]):
            operands = x, *normal(states, 3, n, 4), i32(lengths), *weights
            yield sequence(kind, *operands, inputs=1 + states, direction=direction)
    operands = x, normal(3, 1, 4), i32([5, 4, 5]), normal(1, 12, 2), normal(1, 12, 4), normal(1, 16)
    yield sequence("GRU", *operands, inputs=3, direction="forward", linear_before_reset=True)


def cells():
    forms = {
        "RNN": (1, 1, ["relu"]),
        "GRU": (3, 1, ["tanh", "relu"]),
        "LSTM": (4, 2, ["tanh", "relu", "sigmoid"]),
    }
    for kind, (gates, states, activations) in forms.items():
        operands = (
            normal(3, 2),
            *normal(states, 3, 4),
            normal(4 * gates, 2),
            normal(4 * gates, 4),
            normal(4 * gates),
        )
        for options in ({}, {"clip": 0.5}, {"activations": activations}):
            yield case(f"{kind}Cell", 4, *operands, inputs=1 + states, hidden_size=4, **options)


def suppression():
    boxes, scores = np.abs(normal(2, 20, 4)), normal(2, 3, 20)
    for encoding, descends in product(("corner", "center"), BOTH):
        options = {"box_encoding": encoding, "sort_result_descending": descends}
        yield case("NonMaxSuppression", 9, boxes, scores, 4, f32(0.3), f32(0.1), inputs=2, **options)
    yield case(
        "NonMaxSuppression", 5, boxes, np.round(scores), 9, f32(0.3), f32(0), inputs=2, output_type="i32"
    )
    halves = f32([[[0, 0, 2, 2], [0, 0, 2, 1], [5, 5, 6, 6]]])
    for overlap in (0.5, 0):
        yield case("NonMaxSuppression", 9, halves, f32([[[3, 2, 1]]]), 3, f32(overlap), f32(0), inputs=2)


def single_shot():
    cells, image, variance = [3, 4], [30, 50], [0.1, 0.1, 0.2, 0.2]
    boxes = {"min_size": [8.0, 12.0], "max_size": [14.0, 20.0], "aspect_ratio": [2.0, 3.0], "offset": 0.4}
    yield case("PriorBox", 1, cells, image, inputs=0, **boxes, flip=True, step=8.0, variance=variance)
    yield case("PriorBox", 8, cells, image, inputs=0, **boxes, clip=True, min_max_aspect_ratios_order=False)
    relative = {"min_size": [0.2, 0.3], "aspect_ratio": [2.0], "offset": 0.5, "scale_all_sizes": False}
    yield case("PriorBox", 8, cells, image, inputs=0, **relative, step=-1.0, variance=[0.3])
    clusters = {"width": [9.0, 20.0], "height": [14.0, 6.0], "offset": 0.3, "variance": variance}
    for steps in ({}, {"step": 7.0}, {"step_w": 5.0, "step_h": 9.0, "clip": False}):
        yield case("PriorBoxClustered", 1, cells, image, inputs=0, **clusters | steps)
    for softmax in BOTH:
        yolo = {"coords": 4, "classes": 3, "num": 2, "mask": [0, 1], "axis": 1, "end_axis": 3}
        yield case("RegionYolo", 1, normal(2, 16, 2, 3), **yolo, do_softmax=softmax)


def detections():
    corners = np.abs(normal(12, 2)) / 3
    priors = np.stack(
        [np.concatenate([corners, corners + f32(0.5)], 1).ravel(), np.tile(f32([0.1, 0.2]), 24)]
    )
    scores = np.random.default_rng(0).random((2, 36), f32)
    common = {"normalized": True, "nms_threshold": 0.45, "confidence_threshold": 0.3, "keep_top_k": [5]}
    centred = {"code_type": "caffe.PriorBoxParameter.CENTER_SIZE"}
    for options in (
        centred | {"top_k": 6, "clip_after_nms": True},
        centred | {"keep_top_k": [40], "background_label_id": -1, "clip_before_nms": True},
        {"keep_top_k": [-1], "top_k": 4, "background_label_id": 2},
        {"keep_top_k": [-1], "share_location": False},
        {"variance_encoded_in_target": True},
    ):
        offsets = normal(2, 48 if options.get("share_location", True) else 144) / 2
        given = priors[None, : 1 if "variance_encoded_in_target" in options else 2]
        yield case("DetectionOutput", 8, offsets, scores, given, inputs=2, **common | options)
    yield case("DetectionOutput", 1, normal(2, 48), scores, priors[None], inputs=2, num_classes=3, **common)


def regions():
    boxes, images = f32([[1, 0.5, 9, 7], [-3, 2, 4, 14], [3, 3, 3.5, 4]]), i32([1, 0, 1])
    for aligned, samples in product(("asymmetric", "half_pixel_for_nn", "half_pixel"), (0, 2)):
        options = {"mode": "avg", "aligned_mode": aligned, "sampling_ratio": samples, "spatial_scale": 0.5}
        yield case("ROIAlign", 9, IMAGE, boxes, images, inputs=3, pooled_h=2, pooled_w=3, **options)
    window = {"strides": [1, 2], "dilations": [1, 1], "pads_begin": [1, 0], "pads_end": [0, 0]}
    operands = IMAGE, normal(2, 16, 5, 3), normal(6, 2, 2, 2), normal(2, 8, 5, 3)
    groups = {"group": 2, "deformable_group": 2, "bilinear_interpolation_pad": True}
    yield case("DeformableConvolution", 8, *operands, inputs=2, **window, **groups)


def signals():
    for kind, (axes, *lengths) in product(
        ("DFT", "IDFT", "RDFT", "IRDFT"), [([-1],), ([2, 0],), ([1, 2], [3, 4])]
    ):
        yield case(kind, 9, CUBE if kind == "RDFT" else normal(3, 4, 5, 2), axes, *lengths)
    yield case("DFT", 7, normal(3, 4, 5, 2), [2, 0], [6, -1])
    for x, turns in zip((normal(2, 40), normal(40)), BOTH, strict=True):
        yield case("STFT", 15, x, normal(5), 8, 3, transpose_frames=turns)


FAMILIES = [
    *(elementwise, fake_quantisation, reductions, normalisations, products, shapes, indexing, windows),
    *(
        resizing,
        other_resizing,
        sampling,
        recurrences,
        cells,
        suppression,
        single_shot,
        detections,
        regions,
        signals,
    ),
]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.wide
def test_layers(ov, tmp_path, family):
    """The long products of options are thinned, by steps that still meet every value. See below for all."""
    cases = list(family())[:: {resizing: 7, sampling: 5}.get(family, 1)]
    assert_agrees(ov, *saved_side_by_side(ov, tmp_path, cases))


@pytest.mark.heavy
@pytest.mark.parametrize("family", FAMILIES)
def test_layers_on_the_device(ov, tmp_path, family):
    cases = list(family())
    for start in range(0, len(cases), 20):
        assert_agrees(ov, *saved_side_by_side(ov, tmp_path, cases[start : start + 20]), on_device=True)


BOXES = np.abs(normal(1, 3, 4))
REFUSED = {
    "the input sink": case(
        "ScaledDotProductAttention", 13, *[IMAGE] * 3, f32(0), f32(1), IMAGE[..., :1], causal=False
    ),
    "size=2": case("LRN", 1, IMAGE, [1], alpha=1.0, beta=1.0, bias=1.0, size=2),
    "soft_nms_sigma": case("NonMaxSuppression", 9, BOXES, normal(1, 1, 3), 3, *f32([0.5, 0, 0.5])),
    "antialias=True": case(
        "Interpolate",
        11,
        IMAGE[None],
        [2, 9],
        [3, 4],
        mode="linear",
        antialias=True,
        shape_calculation_mode="sizes",
    ),
    "two spatial axes": case("DepthToSpace", 1, CUBE, mode="depth_first", block_size=2),
}


@pytest.mark.parametrize("text", REFUSED)
def test_what_is_not_implemented_is_refused_by_name(ov, tmp_path, text):
    path, x = saved_side_by_side(ov, tmp_path, [REFUSED[text]])
    with pytest.raises(fusecl.UnsupportedError, match=text):
        fusecl.load_model(path)(x)


def test_the_docs_list_every_layer():
    page = (Path(__file__).parents[2] / "docs/openvino.md").read_text(encoding="utf-8")
    table = page.split("## Layers")[1].split("\n\n")[1]
    assert set(re.findall(r"`(\w+)`", table)) == {*LAYERS, "If", "Loop", "TensorIterator"}
