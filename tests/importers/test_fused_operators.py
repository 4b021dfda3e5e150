"""ONNX Runtime's own operators, and those on regions of an image, against ONNX Runtime."""

import numpy as np
import pytest
from harness import assert_same, check

import fusecl
from fusecl.importers.onnx.reader import from_proto
from fusecl.ir.errors import ShapeError, UnsupportedError

from .models import (
    assert_matches_onnxruntime,
    inferred,
    integers,
    normal,
    on_interpreter,
    on_onnxruntime,
    parsed,
)

f32, i32, i8, u8 = np.float32, np.int32, np.int8, np.uint8
X, IMAGE = normal(2, 3, 8), normal(2, 4, 7, 6)
ANGLES = np.arange(12)[:, None] / (1 + np.arange(8))
TABLES = {"cos": f32(np.cos(ANGLES)), "sin": f32(np.sin(ANGLES))}
BOXES = f32([[1, 0.5, 9, 11], [-4, -3, 5, 4], [8, 9, 15, 17], [3, 3, 3.4, 3.5]])


def case(node, outputs="y", opset=21, **operands):
    """Every operand is an input."""
    name = (
        node
        if node.startswith(("Layer", "Simplified", "RoiAlign", "Col2Im", "Deform"))
        else f"com.microsoft.{node}"
    )
    named = ", ".join(x or '""' for x in outputs.split(","))
    proto = inferred(f"{named} = {name}", operands, outputs.replace(",", " "), opset)
    return pytest.param(proto, list(operands.values()), id=node[:90])


def attention(options, rest="", outputs="y", **operands):
    weights = {"w": normal(8, 24) / 3, "b": normal(24)}
    return case(f"Attention<num_heads=2{options}>(x, w, b{rest})", outputs, x=X, **weights | operands)


def multi_head(options, rest="", outputs="y", **operands):
    heads = {"q": X, "k": normal(2, 5, 8), "v": normal(2, 5, 8)[::-1].copy(), "b": normal(24)}
    return case(f"MultiHeadAttention<num_heads=2{options}>(q, k, v, b{rest})", outputs, **heads | operands)


def group_query(options, ends, length, cached, rest="", is_packed=False, **operands):
    batch, parts = len(ends), 'q, "", ""' if is_packed else "q, k, v"
    given = {"q": normal(batch, length, 128 if is_packed else 64)}
    given |= {} if is_packed else {"k": normal(batch, length, 32), "v": normal(batch, length, 32) ** 3}
    # What follows a sequence's past is not defined afterwards, unless it is zero.
    is_past = np.arange(cached)[:, None] < np.maximum(i32(ends) - length, 0).reshape(-1, 1, 1, 1)
    given |= {"pk": normal(batch, 2, cached, 16) * is_past, "pv": normal(batch, 2, cached, 16) ** 2 * is_past}
    given |= {"last": i32(ends) - 1, "total": np.array(max(ends), i32)}
    node = f"GroupQueryAttention<num_heads=4, kv_num_heads=2{options}>({parts}, pk, pv, last, total{rest})"
    return case(node, "y,key,value", **given, **operands)


def n_bits(bits, k, rest="", **operands):
    blocks = -(-k // 16)
    given = {"x": normal(2, 3, k), "w": integers(u8, 5, blocks, 2 * bits), "s": normal(5, blocks) / 9}
    return case(f"MatMulNBits<K={k}, N=5, bits={bits}, block_size=16>(x, w, s{rest})", **given, **operands)


def roi_align(options, opset=16):
    node = f"RoiAlign<output_height=2, output_width=3, spatial_scale=0.5{options}>(x, boxes, images)"
    return case(node, opset=opset, x=IMAGE, boxes=BOXES, images=np.int64([1, 0, 1, 0]))


NORM = {"g": normal(8), "b": normal(8)[::-1].copy()}
BYTES = {"w": integers(i8, 8, 5) // 2, "ws": abs(normal(5)), "wz": i8([0, 1, -2, 3, 0]), "b": normal(5)}
CASES = [
    case("Gelu(x)", x=X),
    case("BiasGelu(x, b)", x=X, b=normal(8)),
    case("FastGelu(x, b)", x=X, b=normal(8)),
    case("QuickGelu<alpha=1.5>(x)", x=X),
    case("LayerNormalization<axis=1>(x, g)", opset=11, x=X, g=normal(3, 8)),
    case("SimplifiedLayerNormalization<epsilon=0.1>(x, g)", x=X, g=normal(8)),
    case("SkipLayerNormalization(x, s, g, b, c)", "y,,,t", x=X, s=normal(3, 8), **NORM, c=normal(8) ** 2),
    case("SkipSimplifiedLayerNormalization<epsilon=0.1>(x, s, g, b)", "y,,,t", x=X, s=X * X, **NORM),
    case(
        "EmbedLayerNormalization(i, s, w, p, t, g, b, m)",
        "y,n,e",
        **{"i": i32([[4, 0, 2], [1, 1, 3]]), "s": i32([[0, 0, 1], [0, 1, 1]])},
        **{"w": normal(5, 8), "p": normal(4, 8), "t": normal(2, 8), **NORM, "m": i32([[1, 1, 0], [1, 1, 1]])},
    ),
    case("FusedMatMul<alpha=0.5, transA=1, transB=1>(a, b)", a=X, b=normal(4, 3)),
    case("FusedMatMul<transBatchA=1, transBatchB=1, transB=1>(a, b)", a=X, b=normal(4, 3, 8)),
    case(
        'FusedGemm<activation="LeakyRelu", activation_alpha=0.3>(a, b, c)',
        a=X[0],
        b=X[1].T.copy(),
        c=normal(3),
    ),
    case(
        'FusedConv<activation="Clip", activation_params=[-1.0, 2.0], pads=[1,1,1,1]>(x, w, b, z)',
        **{"x": IMAGE, "w": normal(4, 4, 3, 3) / 4, "b": normal(4), "z": IMAGE * IMAGE},
    ),
    case("DynamicQuantizeMatMul(x, w, ws, wz, b)", x=X, **BYTES),
    case(
        "MatMulIntegerToFloat(x, w, s, ws, z, wz, b)", x=integers(u8, 3, 8), s=f32([0.1]), z=u8([99]), **BYTES
    ),
    attention(", scale=0.3", ", m", m=i32([2, 3])),
    attention(", mask_filter_value=-2.0", ", m", m=i32([2, 3, 0, 1])),
    attention(", qkv_hidden_sizes=[6,6,12]", ', m, "", a', m=i32(normal(2, 3, 3) > -1), a=normal(1, 2, 3, 3)),
    attention(", unidirectional=1", ", m, p", "y,c", m=i32(normal(2, 5) > -1), p=normal(2, 2, 2, 2, 4)),
    case(
        "QAttention<num_heads=2>(x, w, b, s, t, m, z)",
        **{"x": integers(u8, 2, 3, 8), "w": integers(i8, 8, 24) // 2, "b": normal(24)},
        **{"s": f32([0.01]), "t": f32([0.01]), "m": i32([3, 2]), "z": u8([120])},
    ),
    multi_head("", ", m, a", m=i32([5, 2]), a=normal(2, 1, 3, 5)),
    multi_head("", k=normal(2, 2, 5, 4), v=normal(2, 2, 5, 4) ** 2),
    multi_head(
        ", unidirectional=1",
        ', "", "", pk, pv',
        "y,key,value",
        k=-X,
        v=X * X,
        pk=IMAGE[:, :2, :, :4],
        pv=normal(2, 2, 7, 4),
    ),
    case("RotaryEmbedding(x, p, cos, sin)", x=normal(2, 3, 32), p=np.int64([4]), **TABLES),
    case(
        "RotaryEmbedding<interleaved=1, rotary_embedding_dim=16, num_heads=2>(x, p, cos, sin)",
        **{"x": normal(2, 2, 3, 20), "p": np.int64([[0, 1, 2], [7, 3, 11]]), **TABLES},
    ),
    group_query("", [3, 3], 3, 0),
    group_query(", do_rotary=1, softcap=2.0", [5, 3], 1, 4, ", cos, sin", **TABLES),
    group_query(", do_rotary=1, rotary_interleaved=1", [5], 2, 3, ", cos, sin", is_packed=True, **TABLES),
    group_query(", local_window_size=2, scale=0.1", [5], 2, 8),
    group_query("", [5], 2, 3, ', "", "", "", a', a=normal(1, 4, 2, 5)),
    n_bits(4, 40, ', z, "", b', z=integers(u8, 5, 2), b=normal(5)),
    n_bits(4, 32, ", z", z=normal(5, 2) + 8),
    n_bits(8, 32),
    n_bits(2, 32, ", z", z=integers(u8, 5, 1)),
    case(
        "GatherBlockQuantized<block_size=16>(w, i, s, z)",
        **{
            "w": integers(u8, 5, 24),
            "i": np.int64([[4, -2], [0, 5]]),
            "s": normal(5, 3),
            "z": integers(u8, 5, 2),
        },
    ),
    roi_align(""),
    roi_align(', mode="max"'),
    roi_align(", sampling_ratio=2", 10),
    case(
        "Col2Im<pads=[1,0,0,1], strides=[2,1], dilations=[1,2]>(x, i, b)",
        **{"x": normal(2, 12, 12), "i": np.int64([5, 7]), "b": np.int64([2, 3])},
    ),
    case(
        "DeformConv<group=2, offset_group=2, pads=[1,0,1,0], strides=[2,1]>(x, w, o, b, m)",
        **{
            "x": IMAGE,
            "w": normal(6, 2, 3, 2),
            "o": normal(2, 24, 4, 5),
            "b": normal(6),
            "m": normal(2, 12, 4, 5),
        },
        opset=22,
    ),
]


@pytest.mark.parametrize(("proto", "inputs"), CASES)
def test_matches_onnxruntime(proto, inputs):
    assert_matches_onnxruntime(proto, *inputs)


@pytest.mark.heavy
@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(("proto", "inputs"), CASES)
def test_matches_onnxruntime_on_the_device(proto, inputs, dynamic):
    assert_same(fusecl.compile(from_proto(proto), dynamic=dynamic)(*inputs), on_onnxruntime(proto, *inputs))


def test_packed_heads_are_those_of_separate_operands():
    """ONNX Runtime has them only on GPUs."""
    qkv = normal(2, 3, 2, 3, 4)
    apart = {name: qkv[:, :, :, k].reshape(2, 3, 8) for k, name in enumerate("qkv")}

    def proto(inputs):
        return inferred(f"y = com.microsoft.MultiHeadAttention<num_heads=2>({', '.join(inputs)})", inputs)

    for inputs in {"q": qkv}, {"q": apart["q"], "k": qkv[:, :, :, 1:]}:
        actual = on_interpreter(from_proto(proto(inputs)), *inputs.values())
        assert_same(actual, on_onnxruntime(proto(apart), *apart.values()))


def test_float16_operands_give_float16():
    inputs = {name: np.float16(x) for name, x in {"x": X, "s": X * X, **NORM}.items()}
    nodes = "a = com.microsoft.SkipLayerNormalization(x, s, g, b)  y = com.microsoft.FastGelu(a)"
    assert_matches_onnxruntime(inferred(nodes, inputs), *inputs.values())


def test_a_cache_that_is_shorter_than_its_lengths_say():
    proto, inputs = group_query("", [6], 1, 3).values
    with pytest.raises(ShapeError, match="more past tokens than the cache has"):
        on_interpreter(from_proto(proto), *inputs)


def test_options_that_are_not_implemented_are_refused_by_name():
    nodes = """a = com.microsoft.MatMulNBits<K=8, N=8, bits=3, block_size=16>(x, x, x, "", x)
        b, mean = com.microsoft.SkipLayerNormalization(x, x, x)
        c = com.microsoft.Attention<num_heads=1, do_rotary=1, colour=2>(x, x)
        y = com.microsoft.FusedConv<activation="Mish">(x, x)"""
    with pytest.raises(UnsupportedError) as caught:
        from_proto(inferred(nodes, {"x": X}))
    for text in (
        "bits=3",
        "the input g_idx",
        "the output mean",
        "do_rotary=1",
        "'colour'",
        "activation='Mish'",
    ):
        assert text in str(caught.value)


@pytest.mark.heavy
def test_regions_that_suppression_has_picked():
    nodes = """picks = NonMaxSuppression(boxes, scores, most, overlap)
        images = Gather<axis=1>(picks, zero)  rows = Gather<axis=1>(picks, two)
        own = Gather(boxes, zero)  kept = Gather(own, rows)
        y = RoiAlign<output_height=2, output_width=2>(x, kept, images)"""
    inputs = {"x": IMAGE[:1], "boxes": BOXES[None] / 2, "scores": f32([[[0.9, 0.5, 0.7, 0.1]]])}
    proto = inferred(nodes, inputs, most=[3], overlap=f32([0.05]), zero=0, two=2)
    check(assert_matches_onnxruntime(proto, *inputs.values()), *inputs.values())


@pytest.mark.heavy
def test_a_decoder_with_4_bit_weights_is_not_traced_for_each_length():
    proto = parsed(
        """(float[1, n, 32] x, int64[1, all] mask, float[1, 2, past, 16] k, float[1, 2, past, 16] v)
        => (float[] y, float[] keys, float[] values) {
        sum = ReduceSum(mask, one)  less = Sub(sum, one)  last = Cast<to=6>(less)
        shape = Shape<start=1>(mask)  total = Cast<to=6>(shape)
        qkv = com.microsoft.MatMulNBits<K=32, N=128, block_size=16>(x, w, s)
        y, keys, values = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2, do_rotary=1>
            (qkv, "", "", k, v, last, total, cos, sin) }""",
        **{"one": [1], "w": integers(u8, 128, 2, 8), "s": normal(128, 2) / 30, **TABLES},
    )
    step, cache = fusecl.compile(from_proto(proto), dynamic=True), [np.zeros((1, 2, 0, 16), f32)] * 2
    for total in range(4, 12):
        inputs = normal(1, total, 32)[:, cache[0].shape[2] :], np.ones((1, total), np.int64), *cache
        assert_same(results := step(*inputs), on_onnxruntime(proto, *inputs))
        cache = results["keys"], results["values"]
    assert step.cache_info().traces == 2
