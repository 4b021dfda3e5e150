"""Compressed weights, cutting a model, and what a file lacks."""

import pickle
import re
import subprocess
import sys

import numpy as np
import pytest
from harness import assert_same

import fusecl
from fusecl.importers import ModelError
from fusecl.importers.openvino import read
from fusecl.ir.errors import ArgumentError, UnsupportedError

from .models import normal
from .openvino_models import assert_agrees, case, opset, saved, saved_side_by_side

X = normal(2, 16)
CODED = {
    "bf16": 16,
    "f8e4m3": 8,
    "f8e5m2": 8,
    "f8e8m0": 8,
    "f4e2m1": 4,
    "nf4": 4,
    "i4": 4,
    "u4": 4,
    "u2": 2,
    "u1": 1,
}


def coded(ov, element_type, shape, octets):
    tensor = ov.Tensor(getattr(ov.Type, element_type), ov.Shape(shape))
    room = tensor.data.reshape(-1).view(np.uint8)
    room[:] = np.resize(octets, room.shape)
    return ov.op.Constant(tensor)


def test_every_code_of_every_type(ov, tmp_path):
    """The odd shape ends inside a byte."""
    o, octets = opset(), np.random.default_rng(0).permutation(256).astype(np.uint8)
    weights = [
        coded(ov, name, shape, octets) for name, bits in CODED.items() for shape in ([4, 512 // bits], [3, 5])
    ]
    model = assert_agrees(ov, saved(ov, tmp_path, [o.convert(w, np.float32) for w in weights], []))
    assert_same(pickle.loads(pickle.dumps(model))(), model())


def compressed(ov, folder, element_type, rows=8, groups=2):
    """As weight compression writes it: a float16 scale and a zero point for each group of 8."""
    o, octets = opset(), np.random.default_rng(0).integers(0, 256, 4096, np.uint8)
    steps, zero = (o.convert(coded(ov, element_type, [rows, groups, n], octets), np.float16) for n in (8, 1))
    weights = o.multiply(o.subtract(steps, zero), o.constant(normal(rows, groups, 1, dtype=np.float16)))
    x = o.parameter([2, 8 * groups], np.float32)
    product = o.matmul(x, o.convert(o.reshape(weights, [rows, -1], False), np.float32), False, True)
    return saved(ov, folder, [product], [x])


@pytest.mark.parametrize("element_type", ["u8", "i8", "u4", "i4"])
def test_compressed_weights_are_not_rounded_to_float16(ov, tmp_path, element_type):
    assert_agrees(ov, compressed(ov, tmp_path, element_type), X, on_device=element_type == "i4")


def test_weights_of_4_bits_stay_packed(ov, tmp_path):
    lowered = fusecl.compile(read(compressed(ov, tmp_path, "u4", 256, 64))).lower(normal(2, 512))
    assert lowered.constant_bytes < 1.2 * 256 * 512  # Half of it is the scales, which are float32.


def test_a_threshold(ov, tmp_path):
    """OpenVINO's CPU plugin does not run this form, so the values are the specification's."""
    limits = np.float32([0.25, 0.25, -1, 3])
    path, x = saved_side_by_side(
        ov, tmp_path, [case("FakeQuantize", 1, np.float32([0, 0.25, 1]), *limits, levels=2)]
    )
    assert_same(list(read(path)(x).values()), [np.float32([-1, -1, 3])])


@pytest.fixture
def path(ov, tmp_path):
    """y = split(relu(a)) and z = tanh(relu(a) + b). Only some of its tensors have names."""
    o = opset()
    a, b = (o.parameter([-1, 16], np.float32, name=name) for name in "ab")
    hidden = o.relu(a, name="rectifier")
    hidden.output(0).set_names({"hidden", "also, hidden"})
    halves = o.split(hidden, np.int64(1), 2, name="halves")
    z = o.tanh(
        o.add(o.add(hidden, b, name="sum"), o.constant(normal(1, 16), name="bias"), name="shifted"),
        name="end",
    )
    z.output(0).set_names({"z"})
    return saved(ov, tmp_path, [halves.output(1), z], [a, b])


def edited(path, *replacements):
    text = path.read_text()
    for pattern, replacement in replacements:
        text, count = re.subn(pattern, replacement, text)
        assert count
    path.write_text(text)
    return path


def test_a_model_is_cut_at_tensors_and_layers(path):
    hidden, model = np.maximum(X, 0), read(path, ("halves:1", "also, hidden", "rectifier", "halves", "a"))
    assert list(map(str, model.inputs + model.outputs[:1])) == [
        "a: float32[?, 16]",
        "halves:1: float32[?, 8]",
    ]
    expected = [hidden[:, 8:], hidden, hidden, hidden[:, :8], X]
    assert_same(list(fusecl.compile(model)(X).values()), expected)
    assert_same(read(path, ("sum", "bias"))(X, X), {"sum": hidden + X, "bias": normal(1, 16)})


def test_every_output_can_be_asked_for_by_its_name(path):
    whole = read(path)(X, X)
    assert_same(read(path, tuple(whole))(X, X), whole)


@pytest.mark.filterwarnings("error")
def test_what_is_cut_off_is_not_checked(path):
    edited(
        path, ('type="Tanh"', 'type="Odd"'), (r'(element_type="f32" shape="1, 16" offset=")\d+', r"\g<1>9999")
    )
    assert_same(read(path, ("sum",))(X, X), {"sum": np.maximum(X, 0) + X})
    with pytest.raises(ModelError, match="truncated"):
        read(path, ("shifted",))
    with pytest.raises(UnsupportedError, match="Odd"):
        read(path, ("z",))


def test_unknown_and_ambiguous_names(path):
    with pytest.raises(ArgumentError, match=r"no tensor 'hiden'\. The nearest names are 'hidden'"):
        fusecl.load_model(path, ["z", "hiden"])
    with pytest.raises(ArgumentError, match="several tensors or layers are named 'sum'"):
        read(edited(path, ('name="shifted"', 'name="sum"')), ("sum",))


def test_one_error_lists_all_that_a_file_lacks(path):
    edited(
        path,
        ('type="Tanh"', 'type="Odd"'),
        ('auto_broadcast="numpy"', 'auto_broadcast="pdpd"'),
        ('num_splits="2"', 'num_splits="2" skew="1" tilt="2"'),
        (r'(?s)(name="b".*?precision=")FP32', r"\1BF16"),
        ('element_type="f32" shape="1, 16"', 'element_type="u3" shape="1, 16"'),
    )
    path.with_suffix(".bin").unlink()
    with pytest.raises(UnsupportedError) as caught:
        read(path)
    assert str(caught.value).startswith(
        "unsupported operators: Add layer with auto_broadcast='pdpd' at 'sum', 'shifted'; "
        "Odd (opset1) at 'end'; Split layer with the attribute 'skew' at 'halves'; "
        "Split layer with the attribute 'tilt' at 'halves'; "
        "unsupported types: the element type bf16 at 'b'; the element type u3 at 'bias'."
    )


def test_coded_weights_are_held_to_the_limit_on_size(ov, tmp_path):
    path = edited(
        compressed(ov, tmp_path, "u4"), (r'shape="8, 2, 8"(.*)size="64"', rf'shape="{2**34}"\1size="{2**33}"')
    )
    with pytest.raises(ModelError, match="past the limit"):
        read(path)


@pytest.mark.heavy
def test_no_other_package_is_needed(ov, tmp_path):
    code = """
import sys
sys.modules["onnx"] = sys.modules["openvino"] = sys.modules["ml_dtypes"] = None
import fusecl, numpy
(y,) = fusecl.load_model(sys.argv[1])(numpy.ones((2, 16), "f4")).values()
print(*y.shape)
"""
    command = [sys.executable, "-c", code, compressed(ov, tmp_path, "u4")]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "2 8\n"
