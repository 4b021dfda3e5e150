"""Models that ONNX Runtime's quantiser wrote, in each of its formats."""

import numpy as np
import onnx
import pytest
from harness import check_traced
from interpreted import traced
from onnxruntime import quantization

from fusecl.importers import load_model

from .models import normal, on_onnxruntime, parsed

IMAGES = normal(8, 4, 8, 8)
# The averages are over odd counts: a tie between two steps would be decided by the last bit.
NETWORK = """(float[8, 4, 8, 8] x) => (float[8, 5] logits, float[8, 5] scores) {
    a = Conv<pads=[1,1,1,1]>(x, w, b)  c = LeakyRelu<alpha=0.2>(a)  d = Sigmoid(a)  e = Mul(c, d)
    f = Add(e, a)  g = Concat<axis=1>(f, c)  h = AveragePool<kernel_shape=[3,3], strides=[2,2]>(g)
    i = GlobalAveragePool(h)  j = Flatten(i)  k = Gemm<transB=1>(j, m, n)
    logits = MatMul(k, p)  scores = Softmax(logits) }"""
WEIGHTS = {
    "w": normal(6, 4, 3, 3) / 6,
    "b": normal(6),
    "m": normal(5, 12) / 3,
    "n": normal(5),
    "p": normal(5, 5) / 3,
}


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.batches = iter([{"x": IMAGES}])

    def get_next(self):
        return next(self.batches, None)


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_products_stay_8_bit_and_results_match(tmp_path, form):
    source, path, proto = tmp_path / "float.onnx", tmp_path / "m.onnx", parsed(NETWORK, **WEIGHTS)
    del proto.opset_import[1:]
    for node in proto.graph.node:
        node.name = node.output[0] + "_node"
    onnx.save(proto, source)
    if form == "dynamic":
        quantization.quantize_dynamic(source, path, weight_type=quantization.QuantType.QUInt8)
    else:
        # With weights of more than 7 bits, ONNX Runtime's sums saturate on processors without VNNI.
        options = {
            "per_channel": True,
            "reduce_range": True,
            "activation_type": quantization.QuantType.QUInt8,
        }
        quantization.quantize_static(source, path, Calibration(), quantization.QuantFormat[form], **options)
    model = load_model(path)
    products = [node for node in traced(model, IMAGES).graph.pruned().nodes if node.op in ("conv", "matmul")]
    assert {x.dtype.itemsize for node in products for x in node.inputs} == {1}
    actual = check_traced(model, IMAGES)
    for name, expected in on_onnxruntime(onnx.load(path), IMAGES).items():
        one_step = max(np.ptp(expected), 1) / 255
        np.testing.assert_allclose(actual[name], expected, rtol=0, atol=1.1 * one_step)
