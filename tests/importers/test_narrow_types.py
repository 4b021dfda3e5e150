"""bfloat16, and the floats and integers of 8 bits and fewer."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from harness import assert_same
from onnx import TensorProto

import fusecl
from fusecl.importers import ModelError, load_model
from fusecl.importers.onnx.reader import from_proto
from fusecl.ir.errors import DTypeError, UnsupportedError

from .models import (
    assert_matches_onnxruntime,
    inferred,
    integers,
    normal,
    on_interpreter,
    on_onnxruntime,
    parsed,
)

FLOATS = "BFLOAT16 FLOAT8E4M3FN FLOAT8E4M3FNUZ FLOAT8E5M2 FLOAT8E5M2FNUZ FLOAT4E2M1"


def bfloat16(x):
    return np.asarray(x).astype(ml_dtypes.bfloat16)


def nibbles(dtype, *shape):
    return (integers(np.uint8, *shape) % 16).astype(dtype)


def test_casts_round_as_onnx_does():
    """Every bfloat16, and the numbers at and beside each tie."""
    x = (np.arange(2**16, dtype=np.uint32)[:, None] << 16 | np.uint32([0, 0x7FFF, 0x8000, 0x8001])).view("f4")
    types = {name: getattr(TensorProto, name) for name in FLOATS.split()}
    nodes = " ".join(f"{name} = Cast<to={code}, saturate=0>(x)" for name, code in types.items())
    results = fusecl.compile(from_proto(inferred(nodes, {"x": x}, FLOATS, 23)))(x)
    for name, code in types.items():
        with np.errstate(invalid="ignore"):
            expected = x.astype(onnx.helper.tensor_dtype_to_np_dtype(code)).astype(np.float32)
        np.testing.assert_array_equal(results[name], expected, name)
        is_zero = (expected == 0) & (x == x)
        np.testing.assert_array_equal(np.signbit(results[name][is_zero]), np.signbit(expected[is_zero]), name)


def test_a_bfloat16_model_takes_float32_and_rounds_after_each_node():
    proto = parsed(
        "(bfloat16[4, 3] x) => (bfloat16[4, 3] y) { p = Mul(x, w)  y = Add(p, x) }", w=bfloat16(normal(3))
    )
    model, x = from_proto(proto), normal(4, 3)
    assert model.inputs[0].dtype == model.outputs[0].dtype == np.float32
    expected = (bfloat16(x) * bfloat16(normal(3)) + bfloat16(x)).astype(np.float32)
    for result in model(x), on_interpreter(model, x):
        np.testing.assert_array_equal(result["y"], expected, strict=True)


def test_bfloat16_passes_through_loops_and_branches():
    proto = parsed("""(bfloat16[3] x, int64 n, bool c) => (bfloat16[3] y) {
        a = Loop<body = b(int64 i, bool go, bfloat16[3] v) => (bool on, bfloat16[3] w) {
            w = Mul(v, x)  on = Identity(go) }>(n, "", x)
        d = If<then_branch = t() => (bfloat16[3] e) { e = Add(a, x) },
               else_branch = f() => (bfloat16[3] g) { g = Neg(a) }>(c)
        y = Mul(d, x) }""")
    x, model = bfloat16(normal(3)), from_proto(proto)
    for steps, flag, expected in (2, True, (x * x * x + x) * x), (0, False, -x * x):
        inputs = normal(3), np.array(steps), np.array(flag)
        for result in model(*inputs), on_interpreter(model, *inputs):
            np.testing.assert_array_equal(result["y"], expected.astype(np.float32))


def test_a_narrow_type_is_not_mistaken_for_its_carrier():
    x = normal(3)
    with pytest.raises(DTypeError, match="bfloat16 and float32"):
        from_proto(inferred("a = Cast<to=16>(x)  y = Add(a, x)", {"x": x}))(x)
    with pytest.raises(UnsupportedError, match="a sequence of bfloat16"):
        from_proto(inferred("a = Cast<to=16>(x)  y = SequenceConstruct(a)", {"x": x}))(x)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
def test_4_bit_weights_of_any_shape(dtype):
    nodes = """y = DequantizeLinear<axis=0>(odd, s, z)
        t = com.microsoft.GatherBlockQuantized<block_size=16, gather_axis=1>(table, i, scales, zeros)
        u = com.microsoft.GatherBlockQuantized<block_size=16>(table, i, scales)"""
    weights = {"odd": nibbles(dtype, 3, 5), "s": normal(3), "z": nibbles(dtype, 3)}
    weights |= {"table": nibbles(dtype, 20, 34), "scales": normal(20, 3), "zeros": nibbles(dtype, 20, 3)}
    indices = np.int64([[17, -1, 2]])
    assert_matches_onnxruntime(inferred(nodes, {"i": indices}, "y t u", **weights), indices)


def test_narrow_weights_in_another_file_follow_the_rules(tmp_path):
    (folder := tmp_path / "model").mkdir()
    w, s, path = nibbles(ml_dtypes.int4, 3, 5), bfloat16([0.3]), folder / "m.onnx"
    proto = inferred("y = DequantizeLinear(w, s)", {}, w=w, s=s)
    onnx.save(proto, path, save_as_external_data=True, location="w.bin", size_threshold=0)
    assert_same(load_model(path)()["y"], bfloat16(w.astype("f4") * s.astype("f4")).astype("f4"))
    (tmp_path / "w.bin").write_bytes((folder / "w.bin").read_bytes())

    def refused(change, text):
        proto = onnx.load(path, load_external_data=False)
        change(proto.graph.initializer[0])
        (folder / "changed.onnx").write_bytes(proto.SerializeToString())
        with pytest.raises(ModelError, match=text):
            load_model(folder / "changed.onnx")

    refused(lambda x: setattr(x.external_data[0], "value", "../w.bin"), "outside the model's folder")
    refused(lambda x: x.dims.append(2), "has 8 bytes, but its type and shape take 15")
    refused(lambda x: x.dims.append(2**40), "past the limit of 8 GiB")


WIDTH, LAYERS = 256, 4
LAYER = {
    "MatMulNBits": "h{1} = com.microsoft.MatMulNBits<K={2}, N={2}, block_size=32>(h{0}, w{0}, s)",
    "DequantizeLinear": "d{0} = DequantizeLinear<axis=0, block_size=32>(w{0}, s)  h{1} = MatMul(h{0}, d{0})",
}


@pytest.mark.parametrize("rows", [1, pytest.param(20, marks=pytest.mark.heavy)])
@pytest.mark.parametrize("form", LAYER)
def test_4_bit_weights_stay_packed_on_the_device(form, rows):
    if form == "MatMulNBits":
        w, s = integers(np.uint8, WIDTH, WIDTH // 32, 16), normal(WIDTH, WIDTH // 32) / 70
    else:
        w, s = nibbles(ml_dtypes.int4, WIDTH, WIDTH), normal(WIDTH // 32, WIDTH) / 70
    nodes, x = " ".join(LAYER[form].format(k, k + 1, WIDTH) for k in range(LAYERS)), normal(rows, WIDTH)
    weights = {f"w{k}": np.roll(w, k, 0) for k in range(LAYERS)}
    proto = inferred(nodes, {"h0": x}, f"h{LAYERS}", s=s, **weights)
    compiled, floats = fusecl.compile(from_proto(proto)), 4 * WIDTH**2
    assert_same(compiled(x), on_onnxruntime(proto, x))
    lowered = compiled.lower(x)
    assert lowered.constant_bytes < LAYERS * floats / 6
    # One row stores no unpacked weights. More rows store those of one layer at a time.
    assert lowered.planned_bytes < (0.5 if rows == 1 else 1.5) * floats


def test_an_embedding_unpacks_only_the_rows_that_it_takes():
    table, indices = integers(np.uint8, 1000, 32), np.int64([3, 999])
    node = "y = com.microsoft.GatherBlockQuantized<block_size=32>(w, i, s)"
    proto = inferred(node, {"i": indices}, w=table, s=normal(1000, 2))
    lowered = fusecl.compile(from_proto(proto)).lower(indices)
    assert lowered.constant_bytes < 1.5 * table.nbytes and lowered.planned_bytes < table.nbytes / 10
