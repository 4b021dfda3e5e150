"""OpenVINO IR, in files that OpenVINO writes, against what OpenVINO computes from them."""

import importlib
import pickle
import re

import cloudpickle
import numpy as np
import onnx
import pytest
from harness import assert_same, check

import fusecl
from fusecl.importers import ModelError, load_model
from fusecl.ir.errors import Error, UnsupportedError

from .models import normal, on_interpreter, parsed

IMAGE = normal(2, 4, 9, 10)
CLASSIFIER = """(float[n, 4, 9, 10] image) => (float[n, 5] scores, float[n, 6] features) {
    a = Conv<pads=[1,1,1,1], strides=[2,1]>(image, w, b)  c = BatchNormalization(a, b, b, b, v)  d = Relu(c)
    e = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(d)  f = Conv<group=6, auto_pad="SAME_UPPER">(e, k)
    g = HardSwish(f)  h = Add(g, d)  i = GlobalAveragePool(h)  features = Flatten(i)
    j = Gemm<transB=1>(features, m)  scores = Softmax(j) }"""
WEIGHTS = {
    "w": normal(6, 4, 3, 3) / 6,
    "b": normal(6),
    "v": 1 + normal(6) ** 2,
    "k": normal(6, 1, 2, 3),
    "m": normal(5, 6) / 4,
}


def assert_matches_openvino(ov, path, x):
    compiled = ov.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    model, expected = load_model(path), list(compiled(x).values())
    assert_same(list(model(x).values()), expected)
    assert_same(list(on_interpreter(model, x).values()), expected)
    return model


def saved(ov, folder, compress=False):
    onnx.save(parsed(CLASSIFIER, **WEIGHTS), folder / "m.onnx")
    ov.save_model(ov.Core().read_model(folder / "m.onnx"), folder / "m.xml", compress_to_fp16=compress)
    return folder / "m.xml"


@pytest.fixture
def path(ov, tmp_path):
    return saved(ov, tmp_path)


@pytest.mark.parametrize("compress", [False, True])
def test_a_classifier(ov, tmp_path, compress):
    path = saved(ov, tmp_path, compress)
    assert ('element_type="f16"' in path.read_text()) == compress
    model = assert_matches_openvino(ov, path, IMAGE)
    assert list(map(str, model.inputs)) == ["image: float32[?, 4, 9, 10]"]
    assert list(check(model, IMAGE)) == ["scores", "features"]


def f32(*values):
    return np.float32(values)


POOL = {"strides": [2, 3], "pads_begin": [1, 0], "pads_end": [0, 1], "kernel_shape": [3, 3]}
LAYERS = {
    "max_pool": lambda o, x: o.max_pool(x, **POOL, dilations=[1, 1], rounding_type="ceil").output(0),
    "max_pool_indices": lambda o, x: o.max_pool(x, **POOL, dilations=[2, 1], axis=1).output(1),
    "avg_pool": lambda o, x: o.avg_pool(x, **POOL, exclude_pad=True, rounding_type="ceil"),
    "avg_pool_padded": lambda o, x: o.avg_pool(x, **POOL, exclude_pad=False, rounding_type="ceil"),
    "avg_pool_torch": lambda o, x: o.avg_pool(x, **POOL, exclude_pad=False, rounding_type="ceil_torch"),
    "adaptive": lambda o, x: o.adaptive_avg_pool(x, np.array([2, 3])),
    "conv": lambda o, x: o.convolution(x, normal(3, 4, 2, 3), [2, 2], [5, 5], [5, 5], [1, 2], "same_lower"),
    "conv1d": lambda o, x: o.convolution(o.reshape(x, [0, 0, -1], True), normal(3, 4, 2), [2], [1], [0], [1]),
    "prelu": lambda o, x: o.prelu(x, normal(4)),
    "clamp": lambda o, x: o.clamp(x, -1e-5, 0.6),
    "activations": lambda o, x: o.mish(o.hsigmoid(o.elu(o.swish(o.gelu(x, "tanh"), np.float32(2)), 0.5))),
    "more_activations": lambda o, x: o.sqrt(o.softplus(o.exp(o.tanh(o.erf(o.sigmoid(x)))))),
    "hard_sigmoid": lambda o, x: o.hard_sigmoid(x, np.float32(0.4), np.float32(0.5)),
    "arithmetic": lambda o, x: o.divide(
        o.power(o.squared_difference(x, f32(1)), f32(2)), o.maximum(x, f32(1))
    ),
    "log_softmax": lambda o, x: o.log_softmax(x, -2),
    "lrn": lambda o, x: o.lrn(x, np.array([1]), 0.5, 0.75, 1.0, 3),
    "mvn": lambda o, x: o.mvn(x, np.array([2, 3]), True, 0.1, "outside_sqrt"),
    "mvn_inside": lambda o, x: o.mvn(x, np.array([-1]), True, 0.1, "inside_sqrt"),
    "shuffle": lambda o, x: o.shuffle_channels(x, 1, 2),
    "split": lambda o, x: o.concat(o.split(x, np.int64(1), 2).outputs()[::-1], -1),
    "variadic_split": lambda o, x: o.variadic_split(x, np.int64(2), np.array([2, -1, 3])).output(1),
    "slice": lambda o, x: o.slice(x, [8, -3], [-99, 99], [-2, 1], [2, 3]),
    "strided_slice": lambda o, x: o.strided_slice(
        x,
        [-1, 0, 0, 7],
        [0, 0, 0, 0],
        [1, 1, 1, -2],
        [0] * 4,
        [0, 0, 0, 1],
        [0, 1, 0, 0],
        [1, 0, 0, 0],
        [0, 0, 1, 0],
    ),
    "pad": lambda o, x: o.pad(x, np.array([0, 0, 2, -1]), np.array([0, 1, 0, 3]), "constant", np.float32(2)),
    "gather": lambda o, x: o.gather(x, np.array([[-1, 2]]), np.int64(2)),
    "axes": lambda o, x: o.squeeze(o.unsqueeze(o.transpose(x, np.array([3, 0, 2, 1])), [0, 2]), [2]),
    "broadcast": lambda o, x: o.broadcast(o.reduce_max(x, np.array([1]), True), o.shape_of(x)),
    "matmul": lambda o, x: o.matmul(x, x, True, False),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layers(ov, tmp_path, name):
    opset = importlib.import_module("openvino.opset15")
    x = opset.parameter(IMAGE.shape, np.float32)
    ov.save_model(ov.Model([opset.result(LAYERS[name](opset, x))], [x]), tmp_path / "m.xml", False)
    assert_matches_openvino(ov, tmp_path / "m.xml", IMAGE)


@pytest.mark.parametrize(
    ("pattern", "replacement", "text"),
    [
        (r"(?s)</layers>.*", "", "truncated"),
        (r"<net ", '<!DOCTYPE net [<!ENTITY a "b">]><net ', "entities are never expanded"),
        (r"(</?)net\b", r"\1annotation", "not OpenVINO IR"),
        (r'version="11"', 'version="7"', "IR version 7"),
        (r'offset="0"', 'offset="99999"', "truncated, or belongs to another model"),
        (r'shape="6, 4, 3, 3"', 'shape="6, 4, 3, 4"', "864 bytes, which is not float32"),
        (r'shape="6, 4, 3, 3"(.*)size="864"', rf'shape="{2**40}"\1size="{2**42}"', "past the limit"),
        (r'element_type="f32" shape', 'element_type="bf16" shape', "864 bytes, which is not bf16"),
        (r'element_type="f32" shape', 'element_type="string" shape', "the element type string at 'w'"),
        (r'<edge from-layer="0"[^>]*>', "", "no edge leads"),
        (r'(<edge from-layer="0"[^>]*>)', r"\1\1", "two edges"),
        (
            r'<edge from-layer="0" from-port="0" to-layer="(\d+)"',
            r'<edge from-layer="\1" from-port="2" to-layer="\1"',
            "cycle",
        ),
        (r'<layer id="1"', '<layer id="2"', "same id|no edge leads"),
        (r'strides="2, 1"', 'strides="2, 1" skew="1"', "Convolution layer.*skew"),
        (r'strides="2, 1"', 'strides="two"', "Convolution layer"),
    ],
)
def test_damaged_files(path, pattern, replacement, text):
    damaged, count = re.subn(pattern, replacement, path.read_text())
    assert count
    path.write_text(damaged)
    with pytest.raises(Error, match=text):
        load_model(path)(IMAGE)


def test_all_unsupported_layers_are_listed_at_once(path):
    path.write_text(
        path.read_text().replace('type="ReLU"', 'type="Odd"').replace('type="SoftMax"', 'type="Rare"')
    )
    with pytest.raises(UnsupportedError, match=r"Odd \(opset1\) at 'd'; Rare \(opset\d+\) at 'scores'"):
        load_model(path)


def test_a_missing_weights_file(path):
    path.with_suffix(".bin").unlink()
    with pytest.raises(ModelError, match=r"m\.bin does not exist"):
        load_model(path)


@pytest.mark.parametrize(
    ("xml", "weights"), [("A.XML", "A.BIN"), ("A.XML", "A.bin"), ("[a].b.xml", "[a].b.Bin")]
)
def test_suffixes_in_any_case(path, xml, weights):
    expected = load_model(path)(IMAGE)
    path.with_suffix(".bin").rename(path.with_name(weights))
    assert_same(load_model(path.rename(path.with_name(xml)))(IMAGE), expected)


@pytest.mark.filterwarnings("error")
def test_the_weights_of_another_precision_give_a_warning(ov, tmp_path):
    wide = saved(ov, tmp_path).with_suffix(".bin").read_bytes()
    path = saved(ov, tmp_path, compress=True)
    path.with_suffix(".bin").write_bytes(path.with_suffix(".bin").read_bytes() + bytes(63))
    load_model(path)
    path.with_suffix(".bin").write_bytes(wide)
    with pytest.warns(UserWarning, match=rf"m\.bin has {len(wide):,} bytes, but the model uses") as caught:
        load_model(path)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("pickler", [pickle, cloudpickle])
def test_a_model_is_pickled_with_its_weights(path, pickler):
    model = load_model(path)
    path.with_suffix(".bin").unlink()
    assert_same(pickler.loads(pickler.dumps(fusecl.compile(model)))(IMAGE), model(IMAGE))
