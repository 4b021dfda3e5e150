"""Whole networks that `openvino.convert_model` makes, on the device, against OpenVINO.

Most need PyTorch and `transformers`, and download pretrained weights.
"""

import numpy as np
import onnxruntime
import pytest
from onnxruntime import quantization

import fusecl

from .models import normal
from .openvino_models import on_openvino

pytestmark = [pytest.mark.heavy, pytest.mark.filterwarnings("ignore")]


@pytest.fixture
def torch():
    module = pytest.importorskip("torch")
    module.manual_seed(0)
    return module


@pytest.fixture
def transformers():
    return pytest.importorskip("transformers")


@pytest.fixture
def converted(ov, torch, tmp_path):
    """Saves `call(network, *inputs)` as the converter does by default: free extents and float16 weights."""

    def path_of(network, call, *inputs):
        class Wrapper(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.network = network

            def forward(self, *tensors):
                return call(self.network, *tensors)

        with torch.no_grad():
            model = ov.convert_model(Wrapper().eval(), example_input=tuple(map(torch.tensor, inputs)))
        ov.save_model(model, tmp_path / "m.xml")
        return tmp_path / "m.xml"

    return path_of


def assert_close(ov, path, *calls, dynamic=False):
    """Each call is a list of inputs. With `dynamic`, one trace must serve them all."""
    compiled = fusecl.compile(fusecl.load_model(path), dynamic=dynamic)
    for inputs in calls:
        for actual, expected in zip(compiled(*inputs).values(), on_openvino(ov, path, *inputs), strict=True):
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
            assert np.ptp(expected) > 1e-2 * np.abs(expected).max()
            np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4 * np.abs(expected).max())
    assert not dynamic or compiled.cache_info().traces == 1


def tokens(batch, length):
    """Each row has one more place of padding than the one before."""
    ids = np.random.default_rng(length).integers(1000, 20_000, (batch, length))
    return ids, np.int64(np.arange(length) < length - np.arange(batch)[:, None])


def test_minilm(ov, transformers, converted):
    network = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    path = converted(network, lambda f, ids, mask: f(ids, mask).last_hidden_state, *tokens(2, 9))
    assert_close(ov, path, tokens(3, 12), tokens(2, 30), dynamic=True)


def test_distilgpt2(ov, transformers, converted):
    network = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    path = converted(
        network, lambda f, ids, mask: f(ids, attention_mask=mask, use_cache=False).logits, *tokens(2, 9)
    )
    assert_close(ov, path, tokens(3, 12), tokens(2, 20), dynamic=True)


def test_a_llama(ov, torch, transformers, converted):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    network = transformers.AutoModelForCausalLM.from_pretrained(
        name, dtype=torch.float32, num_hidden_layers=3
    )
    path = converted(network, lambda f, ids: f(ids, use_cache=False).logits, tokens(2, 9)[0])
    assert_close(ov, path, tokens(3, 12)[:1], tokens(2, 20)[:1], dynamic=True)


def test_dinov2(ov, transformers, converted):
    """A vision transformer, whose positions are resized to the image."""
    network = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
    path = converted(network, lambda f, x: f(x).last_hidden_state, normal(1, 3, 224, 224))
    assert_close(ov, path, [normal(2, 3, 112, 140)])


def test_detr(ov, transformers, converted):
    """Its own backbone needs `timm`, so another pretrained ResNet-50 takes its place."""

    def detect(f, x):
        found = f(x)
        return found.logits, found.pred_boxes

    backbone = transformers.ResNetBackbone.from_pretrained("microsoft/resnet-50", out_features=["stage4"])
    config = transformers.DetrConfig(backbone_config=backbone.config, num_labels=91)
    network = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50", config=config)
    (place,) = (x for x in network.modules() if isinstance(x, type(backbone)))
    place.load_state_dict(backbone.state_dict())
    assert_close(ov, converted(network, detect, normal(1, 3, 224, 256)), [normal(1, 3, 256, 320)])


def test_whisper(ov, transformers, converted):
    network = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    inputs = normal(1, 80, 3000) / 2, tokens(1, 6)[0]
    path = converted(network, lambda f, x, ids: f(x, decoder_input_ids=ids, use_cache=False).logits, *inputs)
    assert_close(ov, path, inputs)


def test_segformer(ov, transformers, converted):
    """SegFormer-B0, with random weights."""
    network = transformers.SegformerForSemanticSegmentation(transformers.SegformerConfig(num_labels=19))
    assert_close(
        ov, converted(network, lambda f, x: f(x).logits, normal(1, 3, 128, 128)), [normal(2, 3, 96, 160)]
    )


def test_a_u_net(ov, torch, converted):
    layers = torch.nn

    def block(before, after):
        return layers.Sequential(
            layers.Conv2d(before, after, 3, padding=1), layers.GroupNorm(4, after), layers.SiLU()
        )

    def segment(parts, x):
        first, second, third, grow, fourth, head = parts
        fine = first(x)
        coarse = second(layers.functional.max_pool2d(fine, 2))
        coarse = torch.cat([coarse, grow(third(layers.functional.avg_pool2d(coarse, 2)))], 1)
        grown = layers.functional.interpolate(fourth(coarse), scale_factor=2)
        return head(torch.cat([fine, grown], 1)).softmax(1)

    parts = [block(3, 16), block(16, 32), block(32, 64), layers.ConvTranspose2d(64, 32, 4, 2, 1)]
    network = layers.ModuleList([*parts, block(64, 16), layers.Conv2d(32, 5, 1)])
    assert_close(ov, converted(network, segment, normal(1, 3, 32, 32)), [normal(2, 3, 64, 96)])


@pytest.mark.parametrize("kind", ["LSTM", "GRU", "RNN"])
def test_recurrent_networks(ov, torch, converted, kind):
    network = getattr(torch.nn, kind)(16, 32, num_layers=2, bidirectional=True, batch_first=True)
    path = converted(network, lambda f, x: f(x)[0], normal(2, 7, 16))
    assert_close(ov, path, [normal(3, 20, 16)], [normal(2, 9, 16)], dynamic=True)


def test_a_quantised_resnet(ov, torch, transformers, tmp_path):
    """From a QDQ file, which the converter turns into `FakeQuantize` layers and 8-bit weights."""
    data = pytest.importorskip("skimage.data")
    photos = [photo()[:224, :224].transpose(2, 0, 1) for photo in (data.chelsea, data.coffee, data.astronaut)]
    images = np.float32(photos) / 64 - 2

    class Calibration(quantization.CalibrationDataReader):
        batches = iter([{"x": images}])

        def get_next(self):
            return next(self.batches, None)

    network = transformers.ResNetForImageClassification.from_pretrained("microsoft/resnet-50").eval()
    plain, qdq, path = (tmp_path / name for name in ("float.onnx", "qdq.onnx", "m.xml"))
    torch.onnx.export(network, torch.tensor(images), plain, dynamo=False, input_names=["x"])
    # With weights of more than 7 bits, OpenVINO's sums saturate on processors without VNNI.
    options = {"per_channel": True, "reduce_range": True, "activation_type": quantization.QuantType.QUInt8}
    onnxruntime.disable_telemetry_events()
    quantization.quantize_static(plain, qdq, Calibration(), **options)
    ov.save_model(ov.convert_model(qdq), path, compress_to_fp16=False)

    # The first layers, all as outputs, since OpenVINO leaves out a rounding when it fuses a residual sum.
    whole = ov.Core().read_model(path)
    early = [x for x in whole.get_ordered_ops() if x.get_type_name() == "FakeQuantize"][:8]
    cut = fusecl.load_model(path, [x.get_friendly_name() for x in early])
    reference = ov.Model([x.output(0) for x in early], whole.get_parameters())
    results = fusecl.compile(cut)(images).values()
    for actual, expected in zip(results, on_openvino(ov, reference, images), strict=True):
        assert np.isclose(actual, expected, rtol=1e-5).mean() > 0.9999

    # A last-bit difference moves an activation by a whole step, so later only directions are compared.
    (actual,) = fusecl.compile(fusecl.load_model(path))(images).values()
    (expected,) = on_openvino(ov, path, images)
    assert actual.argmax(axis=1).tolist() == expected.argmax(axis=1).tolist()
    assert min(np.corrcoef(*pair)[0, 1] for pair in zip(actual, expected, strict=True)) > 0.98
