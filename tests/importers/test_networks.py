"""Whole networks on the device, against ONNX Runtime. They need PyTorch, downloads, or minutes."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import fusecl
from fusecl.importers import load_model

from .models import normal, on_onnxruntime

pytestmark = pytest.mark.heavy

LIGHT = Path(onnx.__file__).parent / "backend/test/data/light"
ARCHITECTURES = (
    "bvlc_alexnet densenet121 inception_v1 inception_v2 resnet50 shufflenet squeezenet vgg19 zfnet512"
)


def run(path, *inputs):
    return fusecl.compile(load_model(path))(*inputs)


def assert_close(actual, expected):
    assert list(actual) == list(expected)
    for name, values in expected.items():
        assert np.ptp(values) > 1e-2 * np.abs(values).max()
        np.testing.assert_allclose(actual[name], values, rtol=0, atol=1e-4 * np.abs(values).max())


def with_random_weights(proto):
    """The light models fill each weight with one number, which would hide any mix-up of channels."""
    graph, rng = proto.graph, np.random.default_rng(0)
    given = {x.name: onnx.numpy_helper.to_array(x) for x in graph.initializer}
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        shape = given[node.input[0]]
        noise = rng.random(shape, np.float32) - 0.5
        # Vectors may be variances, so they are positive.
        values = noise * 3 / (noise.size / max(shape[:2])) ** 0.5 if len(shape) > 1 else noise / 2 + 0.6
        values = values.astype(np.float32)
        graph.initializer.append(onnx.numpy_helper.from_array(values, node.output[0]))
        graph.node.remove(node)
    if graph.node[-1].op_type == "Softmax":
        graph.node[-1].op_type = "Identity"
        del graph.node[-1].attribute[:]
    proto.ir_version = 4
    return proto


@pytest.mark.parametrize("name", ARCHITECTURES.split())
def test_classic_architectures(tmp_path, name):
    proto, image = with_random_weights(onnx.load(LIGHT / f"light_{name}.onnx")), normal(1, 3, 224, 224)
    onnx.save(proto, tmp_path / "m.onnx")
    assert_close(run(tmp_path / "m.onnx", image), on_onnxruntime(proto, image))


@pytest.mark.parametrize("name", ["resnet50", "shufflenet", "inception_v1"])
def test_classic_architectures_as_openvino_ir(ov, tmp_path, name):
    proto, image = with_random_weights(onnx.load(LIGHT / f"light_{name}.onnx")), normal(1, 3, 224, 224)
    onnx.save(proto, tmp_path / "m.onnx")
    ov.save_model(ov.Core().read_model(tmp_path / "m.onnx"), tmp_path / "m.xml", compress_to_fp16=False)
    assert_close(run(tmp_path / "m.xml", image), on_onnxruntime(proto, image))


def mobile_net(torch):
    layers = torch.nn

    class Block(layers.Module):
        def __init__(self):
            super().__init__()
            depthwise = layers.Conv2d(64, 64, 5, padding=2, groups=64)
            self.widen = layers.Sequential(layers.Conv2d(16, 64, 1), layers.ReLU6(), depthwise, layers.SiLU())
            self.gate = layers.Sequential(
                layers.AdaptiveAvgPool2d(1), layers.Conv2d(64, 64, 1), layers.Hardsigmoid()
            )
            self.narrow = layers.Sequential(layers.Conv2d(64, 16, 1), layers.BatchNorm2d(16))

        def forward(self, x):
            wide = self.widen(x)
            return x + self.narrow(wide * self.gate(wide))

    head = layers.AdaptiveAvgPool2d(1), layers.Flatten(), layers.Dropout(), layers.Linear(16, 10)
    return layers.Sequential(layers.Conv2d(3, 16, 3, 2, 1), layers.Hardswish(), Block(), Block(), *head)


def vision_transformer(torch):
    layers = torch.nn

    class Transformer(layers.Module):
        def __init__(self):
            super().__init__()
            self.patches, self.head = layers.Conv2d(3, 48, 8, 8), layers.Linear(48, 10)
            self.token, self.places = (layers.Parameter(torch.randn(1, n, 48)) for n in (1, 17))
            options = {"activation": "gelu", "batch_first": True, "norm_first": True}
            self.blocks = layers.Sequential(
                *(layers.TransformerEncoderLayer(48, 4, 96, **options) for _ in "ab")
            )

        def forward(self, x):
            tokens = torch.cat(
                [self.token.expand(x.shape[0], -1, -1), self.patches(x).flatten(2).transpose(1, 2)], 1
            )
            return self.head(self.blocks(tokens + self.places)[:, 0])

    return Transformer()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("opset", [14, 20])
@pytest.mark.parametrize("network", [mobile_net, vision_transformer])
def test_exports_from_pytorch(tmp_path, network, opset):
    import torch

    torch.manual_seed(0)
    path, images = tmp_path / "m.onnx", normal(3, 3, 32, 32)
    options = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}, "opset_version": opset}
    torch.onnx.export(network(torch).eval(), torch.tensor(images[:2]), path, dynamo=False, **options)
    assert_close(run(path, images), on_onnxruntime(onnx.load(path), images))


def least_cosine(actual, expected, mask):
    """A last-bit difference moves a quantised activation by a whole step, so only directions are compared."""
    norms = np.linalg.norm(actual, axis=-1) * np.linalg.norm(expected, axis=-1)
    return (np.vecdot(actual, expected) / norms)[mask == 1].min()


@pytest.mark.parametrize(("weights", "tolerance"), [("model", 1e-4), ("model_quantized", None)])
def test_minilm_on_a_padded_batch(weights, tolerance):
    import sentence_similarity as example

    path = example.hf_hub_download(example.REPOSITORY, f"onnx/{weights}.onnx")
    ids, mask = example.tokenize(example.SENTENCES)
    assert not mask.all()
    (actual,), (expected,) = (
        results.values()
        for results in (run(path, ids, mask, 0 * ids), on_onnxruntime(onnx.load(path), ids, mask, 0 * ids))
    )
    if tolerance:
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)
    assert least_cosine(actual, expected, mask) > 0.98


@pytest.mark.parametrize("weights", ["model", "model_quantized"])
def test_minilm_as_onnxruntime_has_fused_it(tmp_path, weights):
    import sentence_similarity as example

    options, path = onnxruntime.SessionOptions(), tmp_path / "m.onnx"
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(example.hf_hub_download(example.REPOSITORY, f"onnx/{weights}.onnx"), options)
    proto, (ids, mask) = onnx.load(path), example.tokenize(example.SENTENCES)
    assert {"BiasGelu", "FusedMatMul"} & {node.op_type for node in proto.graph.node}
    actual, expected = run(path, ids, mask, 0 * ids), on_onnxruntime(proto, ids, mask, 0 * ids)
    if weights == "model":
        assert_close(actual, expected)
    assert least_cosine(*actual.values(), *expected.values(), mask) > 0.98


def test_the_similarity_example():
    import sentence_similarity as example

    scores = fusecl.compile(example.similarity_function())(*example.tokenize(example.SENTENCES))[0]
    assert min(scores[[2, 4]]) > max(scores[[1, 3]]) + 0.1
