"""Speech models, whose lengths the data decide, and the steps that they are made of."""

import numpy as np
import onnx
import pytest
from harness import assert_same

import fusecl
from fusecl.importers import load_model
from fusecl.importers.onnx.reader import from_proto

from .models import inferred, normal, on_interpreter, on_onnxruntime

f32 = np.float32


def fetched(repository, name):
    from huggingface_hub import hf_hub_download

    return hf_hub_download(repository, name)


def assert_near(actual, expected, share):
    assert actual.shape == expected.shape and expected.std() > 0
    np.testing.assert_allclose(actual, expected, rtol=0, atol=share * np.abs(expected).max())


@pytest.mark.parametrize(
    ("options", "scale"),
    [
        ('mode="linear"', 1 / 3),
        ('mode="linear"', 3),
        ('mode="linear"', 1.7),
        ('mode="linear", coordinate_transformation_mode="align_corners"', 0.6),
        ('coordinate_transformation_mode="asymmetric", nearest_mode="floor"', 2),
        ('coordinate_transformation_mode="asymmetric", nearest_mode="floor"', 1.5),
    ],
)
def test_a_vocoder_over_frames_that_the_data_pick(options, scale):
    nodes = f"""a = Compress<axis=2>(x, keep)  b = ConvTranspose<strides=[2], pads=[1,1]>(a, w)
        c = Conv<pads=[1,1]>(b, v)  y = Resize<{options}>(c, "", s)"""
    x, keep = normal(1, 2, 9), np.arange(9) % 4 > 0
    weights = {"w": normal(2, 3, 4), "v": normal(2, 3, 3), "s": f32([1, 1, scale])}
    proto = inferred(nodes, {"x": x, "keep": keep}, **weights)
    assert_same(on_interpreter(from_proto(proto), x, keep), on_onnxruntime(proto, x, keep))


def test_an_input_is_not_static_for_a_shape_that_the_data_decide_anyway():
    nodes = """d = Mul(x, speed)  s = ReduceSum<keepdims=0>(d)  n = Cast<to=7>(s)  y = Range(zero, n, one)"""
    inputs = {"x": f32([[1, 2]]), "speed": f32([2])}
    model = from_proto(inferred(nodes, inputs, zero=0, one=1))
    assert model.static_argnames == ()
    assert_same(on_interpreter(model, *inputs.values()), {"y": np.arange(6)})


def test_an_empty_bin_has_the_phase_0():
    nodes = """s = DFT(x)  re = Gather<axis=2>(s, zero)  im = Gather<axis=2>(s, one)
        q = Div(im, re)  y = Atan(q)  p = Div(x, x)  other = Atan(p)"""
    x = f32([[1, 1, 1, 1], [2, 1, 0, 0]])[..., None]
    results = on_interpreter(from_proto(inferred(nodes, {"x": x}, "y other", zero=0, one=1)), x)
    assert_same(results["y"], f32(np.angle(np.fft.fft(x[..., 0]))))
    assert np.isnan(results["other"][1, 2:]).all()


@pytest.mark.heavy
def test_piper():
    path = fetched("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    speak, proto = fusecl.compile(load_model(path), dynamic=True), onnx.load(path)
    for count, pace in (31, 1), (24, 1.3):
        text = np.random.default_rng(count).integers(1, 100, (1, count)), np.int64([count])
        quiet = f32([0, pace, 0])
        assert_near(speak(*text, quiet)["output"], on_onnxruntime(proto, *text, quiet)["output"], 3e-4)
    first, second = (speak(*text, f32([0.667, 1, 0]))["output"] for _ in "ab")
    assert first.shape == second.shape and np.isfinite(first).all() and np.abs(first - second).max() > 1e-2
    assert speak.cache_info().traces == 1


KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"
GENERATOR = "/decoder/decoder/generator/"
SPECTRUM = GENERATOR + "Concat_3_output_0"
SPEECH = np.int64([[0, *np.random.default_rng(0).integers(43, 100, 10), 0]]), normal(1, 256) / 10, f32([1])


def with_outputs(path, names):
    proto = onnx.load(path)
    proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    return proto


@pytest.mark.heavy
def test_kokoro():
    """The vocoder reads the phases of its source's spectrum. In a bin that is all but empty they are rounding
    noise, so the two runtimes' waves differ, and only their loudness over time is compared here.
    """
    shares = {"/encoder/Round_output_0": 0, "/decoder/decoder/decode.3/upsample/Resize_output_0": 1e-4}
    # The source is the sine of thousands of radians, in float32.
    shares |= {GENERATOR + "f0_upsamp/Resize_output_0": 1e-4, GENERATOR + "Sqrt_output_0": 2e-2}
    path = fetched(*KOKORO)
    actual = fusecl.compile(load_model(path, ["waveform", *shares]))(*SPEECH)
    expected = on_onnxruntime(with_outputs(path, shares), *SPEECH)
    for name, share in shares.items():
        assert_near(actual[name], expected[name], share)
    loudness = [np.log(x["waveform"].reshape(-1, 600).std(axis=1)) for x in (actual, expected)]
    assert np.corrcoef(loudness)[0, 1] > 0.95


@pytest.mark.heavy
def test_kokoro_given_the_same_source_spectrum():
    proto = with_outputs(fetched(*KOKORO), [SPECTRUM])
    expected = on_onnxruntime(proto, *SPEECH)
    proto.graph.node.remove(next(node for node in proto.graph.node if SPECTRUM in node.output))
    proto.graph.input.append(onnx.helper.make_tensor_value_info(SPECTRUM, onnx.TensorProto.FLOAT, None))
    actual = fusecl.compile(from_proto(proto))(*SPEECH, expected[SPECTRUM])
    assert_near(actual["waveform"], expected["waveform"], 2e-4)
