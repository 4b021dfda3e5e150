"""Free extents, and shapes that the data decide, against ONNX Runtime."""

import numpy as np
import pytest
from harness import assert_same

import fusecl
from fusecl.importers.onnx.reader import from_proto
from fusecl.ir.graph import all_nodes
from fusecl.ir.loop_schedule import schedule_of

from .models import normal, on_interpreter, on_onnxruntime, parsed

CONSTANTS = {
    **{name: np.int64(n) for name, n in {"zero": 0, "one": 1, "two": 2}.items()},
    **{name: np.int64([n]) for name, n in {"v0": 0, "v1": 1, "v2": 2, "v4": 4, "rest": -1}.items()},
    "end": np.int64([2**63 - 1]),
    "table": normal(64, 4),
    "half": np.float32(0.5),
}
SHAPE = "s = Shape(x)  b = Gather(s, zero)  n = Gather(s, one)  vb = Unsqueeze(b, v0)  vn = Unsqueeze(n, v0)"
FREE = {
    "heads": "t = Concat<axis=0>(vb, vn, v2, rest)  y = Reshape(x, t)",
    "rows": "m = Mul(vb, vn)  t = Concat<axis=0>(m, v4)  y = Reshape(x, t)",
    "positions": "p = Slice(table, v0, vn)  y = Add(x, p)",
    "range": "r = Range(zero, n, one)  p = Gather(table, r)  y = Add(x, p)",
    "offset range": "e = Add(n, b)  r = Range(b, e, two)  y = Cast<to=1>(r)",
    "expand": """t = Concat<axis=0>(vb, rest, vn, v4)  e = Equal(t, rest)  w = Where(e, v1, t)
        u = Unsqueeze(x, v1)  y = Expand(u, w)""",
    "causal mask": """t = Concat<axis=0>(vn, vn)  o = ConstantOfShape<value=float[1] {3}>(t)
        y = Trilu(o, one)""",
    "half": "h = Div(vn, v2)  e = Add(h, v1)  y = Slice(x, v0, e, v1)",
    "last": "k = Sub(vn, v1)  y = Slice(x, k, end, v1)",
    "split": """d = Concat<axis=1>(x, x)  t = Concat<axis=0>(vn, vn)  p, q = Split<axis=1>(d, t)
        y = Mul(p, q)""",
    "tile": "t = Concat<axis=0>(v2, vb, v1)  y = Tile(x, t)",
    "int32": "i = Cast<to=6>(s)  t = Cast<to=7>(i)  y = ConstantOfShape(t)",
    "product": "t = ReduceProd(s)  y = Reshape(x, t)",
    "scale": "f = Cast<to=1>(n)  r = Sqrt(f)  y = Div(x, r)",
    "pad": "t = Concat<axis=0>(v0, v0, v0, v0, vb, v0)  y = Pad(x, t)",
    "elements": "i = ArgMax<axis=1>(x)  y = GatherElements<axis=1>(x, i)",
    "gemm": "f = Flatten<axis=2>(x)  c = Gather(table, zero)  w = Slice(table, v0, v4)  y = Gemm(f, w, c)",
    "upsampling": """t = Constant<value_floats=[1.0, 2.0, 1.5]>()
        y = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(x, , t)""",
    "resizing": "m = Add(vn, vn)  t = Concat<axis=0>(vb, m, v2)  y = Resize(x, , , t)",
    "function": "y = MeanVarianceNormalization<axes=[0, 1]>(x)",
    "loop": """y = Loop<body = step(int64 i, bool c) => (bool d, float[] row) {
        d = Identity(c)  row = Gather<axis=1>(x, i) }>(n, "")""",
    "branch": """c = Gather(s, two)  e = Equal(c, two)
        y = If<then_branch = t() => (float[] p) { p = Flatten(x) }, else_branch = f() => (float[] q) {
            t = Concat<axis=0>(vb, rest)  q = Reshape(x, t) }>(e)""",
    "found": "g = Greater(x, half)  z = NonZero(g)  k = Shape<start=1>(z)  y = ConstantOfShape(k)",
}
SHAPES = [(3, 5, 4), (2, 9, 4), (1, 4, 4), (4, 2, 4)]
QUICK = ("heads", "expand", "causal mask", "found")


def free_model(nodes):
    return parsed(f"(float[b, n, 4] x) => (float[] y) {{ {SHAPE} {nodes} }}", **CONSTANTS)


def untyped(proto):
    """Without the outputs' ranks, which the text format cannot leave out."""
    for output in proto.graph.output:
        output.type.tensor_type.ClearField("shape")
    return proto


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=[pytest.mark.heavy] * (x not in QUICK)) for x in FREE]
)
def test_one_trace_serves_all_extents(name):
    proto = untyped(free_model(FREE[name]))
    compiled = fusecl.compile(from_proto(proto), dynamic=True)
    for shape in SHAPES:
        assert_same(compiled(normal(*shape)), on_onnxruntime(proto, normal(*shape)))
    assert compiled.cache_info().traces == 1


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["heads", "rows", "positions", "range", "last", "int32", "product"])
def test_one_trace_serves_all_extents_of_openvino(name, tmp_path, ov):
    proto, path = untyped(free_model(FREE[name])), tmp_path / "model.xml"
    ov.save_model(ov.Core().read_model(proto.SerializeToString()), path, False)
    compiled = fusecl.compile(fusecl.load_model(path), dynamic=True)
    for shape in SHAPES:
        assert_same(compiled(normal(*shape)), on_onnxruntime(proto, normal(*shape)))
    assert compiled.cache_info().traces == 1


def test_a_shape_that_goes_through_floats_is_right_for_each_extent():
    nodes = "f = Cast<to=1>(vn)  h = Mul(f, half)  e = Cast<to=7>(h)  y = Slice(x, v0, e, v1)"
    compiled = fusecl.compile(from_proto(free_model(nodes)), dynamic=True)
    for shape in SHAPES[:2]:
        assert_same(compiled(x := normal(*shape)), {"y": x[:, : shape[1] // 2]})


def test_a_cache_grows_on_the_device():
    proto = parsed("""(float[1, m, 4] cache, float[1, n, 4] x) => (float[] y, float[] present) {
        present = Concat<axis=1>(cache, x)  keys = Transpose<perm=[0, 2, 1]>(present)
        scores = MatMul(x, keys)  weights = Softmax(scores)  y = MatMul(weights, present) }""")
    compiled, cache = fusecl.compile(from_proto(untyped(proto))), fusecl.to_device(normal(1, 2, 4))
    for x in normal(12, 1, 1, 4):
        expected, results = on_onnxruntime(proto, cache.numpy(), x), compiled(cache, x)
        assert_same({name: y.numpy() for name, y in results.items()}, expected)
        cache = results["present"]
    assert compiled.cache_info() == (2, 2)


X = normal(4, 6)
# An input of two axes is never static.
GIVEN = "(float[4, 6] x, int64[1, k] given) => (float[] y) { d = Squeeze(given, v0) "
FROM_DATA = {
    "reshape": ("y = Reshape(x, d)", [[3, 8], [0, -1], [-1, 1], [1, 24]]),
    "reshape of one axis": ("t = Concat<axis=0>(v2, d, rest)  y = Reshape(x, t)", [[3], [12], [0]]),
    "fill": ("y = ConstantOfShape<value=float[1] {2}>(d)", [[2, 3], [0, 2], [40, 1]]),
    "expand": ("y = Expand(x, d)", [[3, 1, 6], [1, 4, 1], [20, 1, 1]]),
    "tile": ("y = Tile(x, d)", [[2, 3], [1, 1], [0, 2]]),
    "range": (
        "a, b, c = Split(d)  r = Range(a, b, c)  y = Cast<to=1>(r)",
        [[1, 9, 3], [9, -70, -2], [4, 1, 1]],
    ),
    "float range": ("f = Cast<to=1>(d)  a, b = Split(f)  y = Range(a, b, half)", [[1, 9], [3, 3]]),
    "slice": ("a, b = Split(d)  y = Slice(x, a, b, v1)", [[1, 4], [-2, 2**63 - 1], [5, 2], [-9, -1]]),
    "slice backwards": ("a, b = Split(d)  y = Slice(x, a, b, v1, rest)", [[4, 1], [9, -(2**63)], [-9, -9]]),
    "split": ("p, y = Split<axis=1>(x, d)", [[2, 4], [6, 0], [0, 6]]),
    "top k": ("y, i = TopK(x, d)", [[2], [6], [0]]),
    "one hot": (
        "i = Cast<to=7>(x)  v = Gather(table, zero)  w = Slice(v, v0, v2)  y = OneHot(i, d, w)",
        [[3], [20]],
    ),
}


def data_model(nodes):
    return untyped(parsed(f"{GIVEN} {nodes} }}", **CONSTANTS))


@pytest.mark.parametrize("name", FROM_DATA)
def test_shapes_from_data(name):
    nodes, cases = FROM_DATA[name]
    model = from_proto(proto := data_model(nodes))
    for given in np.int64(cases)[:, None]:
        assert_same(on_interpreter(model, X, given), on_onnxruntime(proto, X, given))


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=[pytest.mark.heavy] * (x != "reshape")) for x in FROM_DATA]
)
def test_shapes_from_data_on_the_device(name):
    nodes, cases = FROM_DATA[name]
    compiled = fusecl.compile(from_proto(proto := data_model(nodes)))
    for given in np.int64(cases)[:, None]:
        assert_same(compiled(X, given), on_onnxruntime(proto, X, given))
    assert compiled.cache_info().traces == 1


@pytest.mark.parametrize(
    ("name", "given", "text"),
    [
        ("reshape", [5, 5], "number of elements"),
        ("reshape", [-1, -1], "number of elements"),
        ("reshape", [-2, -12], "number of elements"),
        ("fill", [2, -3], "negative"),
        ("expand", [1, 3, 1], "cannot be broadcast"),
        ("range", [1, 5, 0], "step"),
        ("split", [2, 3], "must agree"),
        ("split", [9, 0], "more than"),
        ("top k", [7], "more than"),
    ],
)
def test_wrong_shapes_from_data_raise(name, given, text):
    with pytest.raises(ValueError, match=text):
        on_interpreter(from_proto(data_model(FROM_DATA[name][0])), X, np.int64([given]))


def test_axes_that_depend_on_data_are_refused():
    with pytest.raises(fusecl.UnsupportedError, match=r"ReduceSum node 'y'.*`axes` depends on the data"):
        on_interpreter(from_proto(data_model("y = ReduceSum(x, d)")), X, np.int64([[1]]))


UNIQUE = "(float[] y, int64[] i, int64[] j, int64[] n) {{ r = Round(x)  y, i, j, n = Unique<{}>(r) }}"
MASK = "(float[] y) {{ c = Greater(x, half)  m = Gather(c, one)  y = Compress<{}>(x, m) }}"
FOUND = "g = Greater(x, half)  z = NonZero(g)  t = Transpose(z)  found = GatherND(x, t)"
SELECTIONS = {
    "non-zero": "(int64[] y) { r = Relu(x)  y = NonZero(r) }",
    "greatest of those found": f"(float[] y) {{ {FOUND}  y = ReduceMax(found) }}",
    "best of those found": f"""(float[] y, int64[] i) {{ {FOUND}
        n = Shape(found)  k = Min(n, v2)  y, i = TopK(found, k) }}""",
    "compress": MASK.format("axis=-1"),
    "compress rows": MASK.format("axis=0"),
    "compress flat": MASK.replace("<{}>", "").format(),
    "unique": UNIQUE.format("sorted=1"),
    "unique in order": UNIQUE.format("sorted=0"),
    "unique columns": UNIQUE.format("sorted=0, axis=1"),
}


@pytest.mark.parametrize("name", SELECTIONS)
def test_selections(name):
    model = from_proto(proto := untyped(parsed(f"(float[a, b] x) => {SELECTIONS[name]}", **CONSTANTS)))
    for x in normal(2, 9), normal(7, 3), np.zeros((2, 2), np.float32):
        assert_same(model(x), expected := on_onnxruntime(proto, x))
        assert_same(on_interpreter(model, x), expected)


@pytest.mark.heavy
@pytest.mark.parametrize("name", SELECTIONS)
def test_selections_on_the_device(name):
    proto = untyped(parsed(f"(float[a, b] x) => {SELECTIONS[name]}", **CONSTANTS))
    compiled = fusecl.compile(from_proto(proto))
    for x in normal(2, 9), normal(2, 30), normal(7, 3), np.zeros((2, 2), np.float32):
        assert_same(compiled(x), on_onnxruntime(proto, x))


def suppression(centred=0, overlap=0.3):
    text = f"""(float[b, n, 4] boxes, float[b, c, n] scores) => (int64[k, 3] y) {{
        y = NonMaxSuppression<center_point_box={centred}>(boxes, scores, most, overlap, least) }}"""
    return parsed(text, most=np.int64([9]), overlap=np.float32([overlap]), least=np.float32([0.1]))


@pytest.mark.parametrize("centred", [0, pytest.param(1, marks=pytest.mark.heavy)])
def test_non_max_suppression(centred):
    model = from_proto(proto := suppression(centred))
    compiled = fusecl.compile(model, dynamic=True)
    for count, offset in (40, 0), (25, 0), (30, -9):
        inputs = np.abs(normal(2, count, 4)), np.round(normal(2, 3, count) + np.float32(offset), 1)
        assert_same(model(*inputs), expected := on_onnxruntime(proto, *inputs))
        assert_same(compiled(*inputs), expected)
    assert compiled.cache_info().traces == 1


def test_suppression_of_constant_boxes():
    boxes, scores = np.abs(normal(1, 70, 4)), np.round(normal(1, 2, 70))
    scores[0, 1, ::3] = -np.inf
    text = "(int64[1] most) => (int64[k, 3] y) { y = NonMaxSuppression(boxes, scores, most, overlap) }"
    proto, most = parsed(text, boxes=boxes, scores=scores, overlap=np.float32([0.6])), np.int64([99])
    assert_same(on_interpreter(from_proto(proto), most), expected := on_onnxruntime(proto, most))
    assert_same(from_proto(proto)(most), expected)


@pytest.mark.wide
def test_suppression_of_as_many_boxes_as_the_data_decide():
    text = """(float[1, 9, 4] boxes, float[1, 2, 9] scores, bool[9] keep) => (int64[k, 3] y) {
        b = Compress<axis=1>(boxes, keep)  s = Compress<axis=2>(scores, keep)
        y = NonMaxSuppression(b, s, end, half) }"""
    compiled = fusecl.compile(from_proto(proto := parsed(text, end=CONSTANTS["end"], half=np.float32([0.5]))))
    for count in (9, 0, 1):
        inputs = np.abs(normal(1, 9, 4)), normal(1, 2, 9), np.arange(9) < count
        assert_same(compiled(*inputs), on_onnxruntime(proto, *inputs))


def test_suppression_reads_all_scores_only_once():
    lowered = fusecl.compile(from_proto(suppression())).lower(normal(1, 8400, 4), normal(1, 80, 8400))
    loop, step, *_ = (x for x in all_nodes(lowered._graphs[lowered.stages[-1]]) if x.op in ("for", "while"))
    assert "on the host" not in lowered.explain() and schedule_of(loop).is_parallel
    assert max(x.size for x in all_nodes(step.attrs["body"]) if x.op == "gather") <= 128


def test_an_overlap_above_one_is_refused():
    with pytest.raises(ValueError, match="iou_threshold must lie between 0 and 1"):
        from_proto(suppression(overlap=2))(normal(1, 5, 4), normal(1, 1, 5))


@pytest.mark.heavy
def test_attention_is_fused_with_free_extents():
    import sentence_similarity as example

    model = fusecl.load_model(example.hf_hub_download(example.REPOSITORY, "onnx/model.onnx"))
    lowered = fusecl.compile(model).lower(*[fusecl.Spec(("batch", "length"), np.int64)] * 3)
    assert lowered.ir().count(" = attend ") == 6
