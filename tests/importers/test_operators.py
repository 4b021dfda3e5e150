"""What ONNX's node tests leave out, against ONNX Runtime: old opsets, constant operands and edge cases."""

import numpy as np
import onnx
import pytest
from harness import assert_same, check
from interpreted import traced

from fusecl.importers.onnx.reader import from_proto
from fusecl.ir.errors import UnsupportedError

from .models import assert_matches_onnxruntime, integers, normal, on_interpreter, on_onnxruntime, parsed

IMAGE, CUBE = normal(2, 4, 7, 10), normal(3, 4, 5)
f32, i8, u8 = np.float32, np.int8, np.uint8


def graph_of(nodes, opset, x, **weights):
    """A model from `x` to `y`, whose type is inferred."""
    proto = parsed(f"(float[] x) => (float[] y) {{ {nodes} }}", opset, **weights)
    element_type = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
    proto.graph.input[0].type.CopyFrom(onnx.helper.make_tensor_type_proto(element_type, x.shape))
    proto.graph.output[0].ClearField("type")
    return onnx.shape_inference.infer_shapes(proto)


def case(nodes, opset, x, **weights):
    return pytest.param(graph_of(nodes, opset, x, **weights), x, id=f"{nodes[:70]}-{opset}")


def pool(name, options):
    return case(f"y = {name}<kernel_shape=[3,2], strides=[2,3], {options}>(x)", 19, IMAGE)


def resize(options, *scales):
    return case(f"y = Resize<{options}>(x, , s)", 19, IMAGE, s=f32([1, 1, *scales]))


def recurrent(name, gates, options):
    weights = {"w": normal(2, gates * 6, 5) / 2, "r": normal(2, gates * 6, 6) / 2, "b": normal(2, gates * 12)}
    nodes = f"""a, h = {name}<hidden_size=6, direction="bidirectional", {options}>(x, w, r, b, n)
        y = Add(a, h)"""
    return case(nodes, 14, CUBE, **weights, n=np.int32([3, 1, 2, 0]))


CASES = [
    case("y = Softmax<axis=1>(x)", 11, CUBE),
    case("y = LogSoftmax(x)", 9, CUBE),
    case("y = Hardmax<axis=0>(x)", 11, CUBE),
    case("y = Clip<min=-0.5>(x)", 9, CUBE),
    case("y = Pad<pads=[0,1,-1,0,2,1], value=2.5>(x)", 9, CUBE),
    case('y = Pad<mode="reflect">(x, p)', 13, CUBE, p=[0, -1, 2, 0, 2, -1]),
    case("y = Slice<starts=[1,-3], ends=[99,-1], axes=[0,2]>(x)", 9, CUBE),
    case("y = Slice(x, s, e, a, k)", 13, CUBE, s=[-9, 9], e=[-(2**63), -9], a=[0, -1], k=[-1, -2]),
    case("a, y = Split<split=[1,3], axis=1>(x)", 11, CUBE),
    case("a = Unsqueeze<axes=[4,0]>(x) y = Squeeze<axes=[0]>(a)", 11, CUBE),
    case("y = ReduceMean<axes=[0,-1], keepdims=0>(x)", 11, CUBE),
    case("y = ReduceMean<axes=[1]>(x)", 13, np.int32([[-7, 0], [7, 0]])),
    case("y = Div(x, d)", 14, np.int32([-7, 7, -7, 6]), d=np.int32([2, -2, -2, 3])),
    case("y = Pow(x, p)", 15, CUBE, p=f32(2)),
    case("y = Pow(x, p)", 15, np.int32([2, -3, 1]), p=np.int32([10, 3, -2])),
    case("a, y = TopK<k=3>(x)", 9, f32([[1, 3, 3, 2, 3]])),
    case("a, y = TopK<largest=0>(x, k)", 11, f32([[1, 3, 1, 2, 1]]), k=[4]),
    case("y = LRN<size=3, alpha=0.5>(x)", 13, IMAGE),
    case("y = MeanVarianceNormalization(x)", 13, IMAGE),
    case("y = HardSwish(x)", 14, CUBE),
    case("y = Gather<axis=1>(w, x)", 13, np.array([[-1, 0], [2, 2]]), w=CUBE),
    case("y = GatherElements<axis=1>(w, x)", 13, np.array([[[-1, 0], [2, 2]]]), w=CUBE),
    case("y = GatherND(w, x)", 13, np.array([[-1, 0], [2, 2]]), w=CUBE),
    case('y = ScatterND<reduction="add">(w, i, x)', 16, normal(2, 5), w=CUBE, i=[[1, 2], [1, 2]]),
    case("y = ScatterElements(w, x, u)", 16, np.array([2, -3]), w=normal(4), u=normal(2)),
    case("y = Pad(w, p, x)", 13, np.array(3, f32), w=CUBE, p=[0, 1, 0, 0, 0, 2]),
    case("y = ReverseSequence(w, x)", 13, np.array([3, 1, 2, 2]), w=CUBE),
    case("s = SplitToSequence<axis=1>(x) t = SequenceErase(s) y = ConcatFromSequence<axis=0>(t)", 13, CUBE),
    case('y = Conv<auto_pad="SAME_LOWER", strides=[2,2], group=2>(x, w)', 11, IMAGE, w=normal(6, 2, 2, 3)),
    case("y = Conv<pads=[0,1,2,0], dilations=[2,1]>(x, w, b)", 11, IMAGE, w=normal(3, 4, 3, 3), b=normal(3)),
    case(
        "y = ConvTranspose<strides=[2,3], pads=[1,0,0,1], output_padding=[1,2], group=2>(x, w, b)",
        11,
        IMAGE,
        w=normal(4, 3, 3, 2),
        b=normal(6),
    ),
    case('y = ConvTranspose<strides=[2,2], auto_pad="SAME_LOWER">(x, w)', 11, IMAGE, w=normal(4, 3, 3, 5)),
    pool("AveragePool", "ceil_mode=1, count_include_pad=1, pads=[0,1,1,1]"),
    pool("AveragePool", 'auto_pad="SAME_LOWER"'),
    pool("MaxPool", "ceil_mode=1, pads=[1,0,0,0]"),
    case("a, y = MaxPool<kernel_shape=[2,3], storage_order=1>(x)", 12, IMAGE),
    case("y = Upsample(x, s)", 9, IMAGE, s=f32([1, 1, 2, 1.5])),
    case('y = Upsample<mode="linear">(x, s)', 9, IMAGE, s=f32([1, 1, 2, 3])),
    case("y = Resize(x, s)", 10, IMAGE, s=f32([1, 1, 0.6, 2.5])),
    case('y = Resize<mode="linear">(x, s)', 10, IMAGE, s=f32([1, 1, 1.1, 2])),
    case("y = Resize(x, s)", 10, IMAGE, s=f32([1, 1, 1.1, 1.05])),
    resize('mode="linear"', 1.1, 1.05),
    case("y = ReduceL2<axes=[1]>(x)", 13, np.int32([[60_000, -80_000], [3, 4]])),
    resize('coordinate_transformation_mode="asymmetric", nearest_mode="floor"', 1.2, 0.7),
    resize('coordinate_transformation_mode="align_corners", mode="linear"', 1.5, 0.45),
    resize('coordinate_transformation_mode="pytorch_half_pixel", mode="cubic"', 1.5, 2),
    resize('mode="linear", antialias=1, exclude_outside=1', 0.5, 0.4),
    case('y = GridSample<padding_mode="reflection">(w, x)', 16, 2 * normal(2, 3, 5, 2), w=IMAGE),
    case('y = GridSample<mode="bicubic", padding_mode="border">(w, x)', 16, normal(2, 3, 5, 2) / 3, w=IMAGE),
    recurrent("RNN", 1, 'activations=["Relu", "LeakyRelu"], activation_alpha=[0.3]'),
    recurrent("GRU", 3, "linear_before_reset=1"),
    recurrent("GRU", 3, "clip=1.5"),
    recurrent("LSTM", 4, "input_forget=1"),
    recurrent("LSTM", 4, "clip=1.5"),
]


@pytest.mark.parametrize(("proto", "x"), CASES)
def test_matches_onnxruntime(proto, x):
    assert_matches_onnxruntime(proto, x)


def test_float16_sums_are_not_accumulated_in_float16():
    x = np.full((5000, 2), 0.1, np.float16)
    model = from_proto(graph_of("y = ReduceSum<axes=[0], keepdims=0>(x)", 11, x))
    assert_same(check(model, x)["y"], np.float16([499.9, 499.9]))


def test_an_average_on_which_runtimes_disagree_is_refused():
    options = "kernel_shape=[2,2], strides=[2,2], dilations=[2,2], ceil_mode=1, count_include_pad=1"
    with pytest.raises(UnsupportedError, match="runtimes disagree"):
        from_proto(graph_of(f"y = AveragePool<{options}>(x)", 19, IMAGE))(IMAGE)


def product_dtypes(model, x):
    products = [node for node in traced(model, x).graph.pruned().nodes if node.op in ("conv", "matmul")]
    return {operand.dtype.type for node in products for operand in node.inputs}


@pytest.mark.parametrize("shapes", [((2, 5, 9), (9, 4)), ((5, 9), (3, 9, 4)), ((9,), (9, 4)), ((5, 9), (9,))])
@pytest.mark.parametrize("zeros", [(u8(0), i8(0)), (u8(200), i8(0)), (u8(3), i8(-128))])
def test_integer_matmul_stays_8_bit(shapes, zeros):
    x, w = integers(u8, *shapes[0]), integers(i8, *shapes[1])
    model = from_proto(
        parsed("(uint8[] x) => (int32[] y) { y = MatMulInteger(x, w, a, b) }", w=w, a=zeros[0], b=zeros[1])
    )
    assert_same(
        on_interpreter(model, x)["y"], (x.astype(np.int32) - zeros[0]) @ (w.astype(np.int32) - zeros[1])
    )
    if w.ndim < 3:
        assert product_dtypes(model, x) == {u8, i8}


def test_integer_convolution_pads_with_the_zero_point():
    x, weights = integers(u8, 2, 4, 6, 5), {"w": integers(u8, 6, 2, 3, 3), "a": u8(77), "b": u8(130)}
    proto = graph_of("y = ConvInteger<pads=[1,2,0,1], group=2, strides=[1,2]>(x, w, a, b)", 13, x, **weights)
    model = assert_matches_onnxruntime(proto, x)
    assert product_dtypes(model, x) == {u8}
    check(model, x)


@pytest.mark.parametrize(
    ("product", "x", "shape", "axis", "dtypes"),
    [
        ("Conv<pads=[1,1,1,1]>(a, b, c)", IMAGE, (5, 4, 3, 3), 0, {u8, i8}),
        ("Gemm<transB=1, alpha=0.5>(a, b, c)", normal(3, 7), (5, 7), 0, {u8, i8}),
        ("MatMul(a, b)", CUBE, (5, 5), 1, {u8, i8}),
        ("MatMul(a, b)", CUBE, (5, 5), 0, {f32}),
    ],
)
def test_dequantised_factors_are_multiplied_as_integers_where_their_scales_allow(
    product, x, shape, axis, dtypes
):
    nodes = f"""q = QuantizeLinear(x, s, z)  a = DequantizeLinear(q, s, z)
        b = DequantizeLinear<axis={axis}>(w, t, v)  y = {product}"""
    weights = {"w": integers(i8, *shape), "t": np.abs(normal(5)) / 90, "v": i8([0, 3, -7, 0, 1])}
    proto = graph_of(nodes, 13, x, s=f32(0.02), z=u8(120), c=normal(5), **weights)
    model = assert_matches_onnxruntime(proto, x)
    assert product_dtypes(model, x) == dtypes
    check(model, x)


def test_dynamic_quantisation():
    nodes = "q, s, z = DynamicQuantizeLinear(x)  n = MatMulInteger(q, w, z)  f = Cast<to=1>(n)  y = Mul(f, s)"
    # With weights of more than 7 bits, ONNX Runtime's sums saturate on processors without VNNI.
    model = assert_matches_onnxruntime(graph_of(nodes, 11, CUBE, w=integers(i8, 5, 6) // 2), CUBE)
    assert product_dtypes(model, CUBE) == {u8, i8}
    check(model, CUBE)


def test_a_branch_on_the_data():
    proto = parsed("""(float[3] x) => (float[3] y) {
        s = ReduceSum<keepdims=0>(x)  zero = Constant<value_float=0.0>()  c = Less(s, zero)
        y = If<then_branch = t() => (float[3] a) { a = Neg(x) },
               else_branch = e() => (float[3] b) { b = Mul(x, s) }>(c) }""")
    for x in f32([1, 2, 3]), f32([1, -9, 3]):
        model = assert_matches_onnxruntime(proto, x)
    assert model.static_argnames == ()
    check(model, x)


def test_a_branch_on_a_shape_may_choose_between_ranks():
    proto = parsed("""(float[n, 3] x) => (float[] y) {
        n = Shape<end=1>(x)  one = Constant<value_ints=[1]>()  c = Equal(n, one)
        y = If<then_branch = t() => (float[] a) { a = Squeeze(x) },
               else_branch = e() => (float[] b) { b = Identity(x) }>(c) }""")
    for rows in 1, 2:
        assert_matches_onnxruntime(proto, normal(rows, 3))


def test_a_loop_whose_end_depends_on_the_data():
    proto = parsed("""(float[2] x, int64 most) => (float[2] y) {
        go = Constant<value = bool {1}>()  limit = Constant<value_float=100.0>()
        y = Loop<body = b(int64 i, bool c, float[2] v) => (bool d, float[2] w) {
            w = Add(v, v)  m = ReduceMax<keepdims=0>(w)  d = Less(m, limit) }>(most, go, x) }""")
    for most in 0, 3, 50:
        model = assert_matches_onnxruntime(proto, f32([1, 3]), np.array(most))
    assert model.static_argnames == ()
    check(model, f32([1, 3]), np.array(50))


def test_a_loop_that_stacks_is_not_unrolled():
    proto = parsed("""(float[2] x) => (float[2] y, float[500, 2] rows) {
        n = Constant<value_int=500>()  go = Constant<value = bool {1}>()
        y, rows = Loop<body = b(int64 i, bool c, float[2] v) => (bool d, float[2] w, float[2] r) {
            f = Cast<to=1>(i)  w = Add(v, f)  r = Neg(v)  d = Identity(c) }>(n, go, x) }""")
    model = assert_matches_onnxruntime(proto, f32([1, 3]))
    assert len(traced(model, f32([1, 3])).graph.nodes) < 20


def test_scan_along_other_axes_and_backwards():
    proto = parsed("""(float[3, 5] s, float[3, 4, 5] x) => (float[3, 5] t, float[3, 5, 4] y) {
        t, y = Scan<num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1], scan_output_axes=[-1],
            scan_output_directions=[1], body = b(float[3, 5] a, float[3, 5] r)
            => (float[3, 5] c, float[3, 5] d) { c = Sub(r, a)  d = Abs(c) }>(s, x) }""")
    assert_matches_onnxruntime(proto, normal(3, 5), CUBE)


def test_a_function_of_the_models_own():
    proto = parsed("""(float[3] x) => (float[3] y) { y = own.Twice<slope=0.5>(x) }
        <domain: "own", opset_import: ["": 17]>
        Twice<slope>(a) => (c) { b = LeakyRelu<alpha: float = @slope>(a)  c = Add(b, b) }""")
    assert_same(on_interpreter(from_proto(proto), f32([-2, 0, 2])), on_onnxruntime(proto, f32([-2, 0, 2])))


def test_stft_of_a_signal_as_pytorch_exports_it():
    x = np.arange(16, dtype=f32).reshape(1, 16)
    proto = parsed('(float[1, 16] x) => (float[] y) { y = STFT<onesided=0>(x, n, "", n) }', n=np.int64(8))
    y = check(assert_matches_onnxruntime(proto, x), x)["y"]
    assert y.shape == (1, 2, 8, 2) and y[0, 0, 0].tolist() == [28, 0]


@pytest.mark.parametrize("shape", [(2, 21), (2, 21, 1), (2, 21, 2)])
@pytest.mark.parametrize("operands", ["step, window", """step, "", length""", "step, window, length"])
@pytest.mark.parametrize("onesided", [0, 1])
def test_stft(shape, operands, onesided):
    graph = f"(float{list(shape)} x) => (float[] y) {{ y = STFT<onesided={onesided}>(x, {operands}) }}"
    proto = parsed(graph, step=np.int64(3), window=normal(8), length=np.int64(8))
    assert_matches_onnxruntime(proto, normal(*shape))
