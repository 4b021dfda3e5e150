"""A loaded model as a function: its inputs, its outputs, and `compile`."""

import inspect
import pickle
import subprocess
import sys

import cloudpickle
import numpy as np
import onnx
import pytest
from harness import assert_same, check

import fusecl
from fusecl.importers import load_model
from fusecl.importers.onnx import backend
from fusecl.importers.onnx.reader import from_proto
from fusecl.ir import errors

from .models import normal, on_interpreter, parsed

W = normal(3, 2)
DENSE = parsed(
    "(float[n, 3] x, float[n, 2] b) => (float[n, 2] z, float[3, 2] a) "
    "{ p = MatMul(x, w)  z = Add(p, b)  a = Identity(w) }",
    w=W,
)
RESHAPE = parsed("(float[6] x, int64[2] shape) => (float[a, b] y) { r = Reshape(x, shape)  y = Neg(r) }")
X, B = normal(4, 3), normal(4, 2)


def renamed(proto, old, new):
    return onnx.load_model_from_string(proto.SerializeToString().replace(old, new))


def test_inputs_by_position_or_name_and_outputs_in_the_files_order(tmp_path):
    onnx.save(DENSE, tmp_path / "dense.onnx")
    model = load_model(str(tmp_path / "dense.onnx"))
    for result in model(X, B), model(X, b=B), model(b=B, x=X), fusecl.compile(model)(b=B, x=X):
        assert list(result) == ["z", "a"]
        assert_same(result, {"z": X @ W + B, "a": W})
    assert list(inspect.signature(model).parameters) == ["x", "b"]
    assert (model.inputs[0].name, model.inputs[0].dtype, model.inputs[0].shape) == ("x", np.float32, ("n", 3))
    assert list(map(str, model.outputs)) == ["z: float32[n, 2]", "a: float32[3, 2]"]


def test_it_shares_a_function_with_numpy_code():
    model = from_proto(DENSE)
    check(lambda x: model(x / 2, np.ones((len(x), 2), np.float32))["z"].argmax(axis=1), X)


def test_python_numbers_take_the_dtype_of_the_file():
    model, numbers = from_proto(DENSE), B.tolist()
    expected, compiled = model(X, B), fusecl.compile(model)
    assert_same(model(X.tolist(), numbers), expected)
    assert_same(compiled(X.tolist(), b=numbers), expected)
    assert_same(compiled(X, b=B), expected)
    assert compiled.cache_info().traces == 1
    assert_same(fusecl.compile(lambda x, b: model(x, b))(X, numbers), expected)


@pytest.mark.parametrize(
    ("numbers", "error", "text"),
    [
        ([1, 2.5], errors.DTypeError, r"'x' holds float64 numbers, but the model takes x: uint8\[n\]"),
        ([1, 256], errors.DTypeError, r"'x' does not fit x: uint8\[n\].*256"),
        ([1, [2, 3]], errors.ShapeError, "'x' has lists of unequal lengths"),
    ],
)
def test_python_numbers_that_do_not_fit(numbers, error, text):
    model = from_proto(parsed("(uint8[n] x) => (uint8[n] y) { y = Identity(x) }"))
    for function in model, fusecl.compile(model):
        with pytest.raises(error, match=text):
            function(numbers)


def test_a_result_is_never_a_weight():
    model = from_proto(DENSE)
    model(X, B)["a"][:] = 0
    assert_same(model(X, B)["a"], W)


@pytest.mark.parametrize(
    ("args", "kwargs", "error", "text"),
    [
        ((X,), {}, errors.ArgumentError, r"'b' is missing. The model takes x: float32\[n, 3\], b"),
        ((X,), {"c": B}, errors.ArgumentError, "no input 'c'"),
        ((X, B), {"x": X}, errors.ArgumentError, "'x' is given twice"),
        ((X, B, B), {}, errors.ArgumentError, "3 inputs are given"),
        ((X.astype(float), B), {}, errors.DTypeError, "'x' has dtype float64.*float32"),
        ((X.T, B), {}, errors.ShapeError, r"'x' has shape \(3, 4\)"),
        ((X[0], B), {}, errors.ShapeError, r"'x' has shape \(3,\)"),
        ((X, B[:1]), {}, errors.ShapeError, "n is 4 in input 'x', but 1 in input 'b'"),
    ],
)
def test_wrong_inputs(args, kwargs, error, text):
    with pytest.raises(error, match=text):
        from_proto(DENSE)(*args, **kwargs)


@pytest.mark.parametrize("name", ["shape", "s/0.1"])
def test_an_input_that_decides_a_shape_is_static(name):
    model, x = from_proto(renamed(RESHAPE, b"\n\x05shape", b"\n\x05" + name.encode())), normal(6)
    assert model.static_argnames == (name,)
    compiled = fusecl.compile(model)
    assert_same(compiled(x, np.array([2, 3])), {"y": -x.reshape(2, 3)})
    assert_same(compiled(x, **{name: np.array([3, -1])}), {"y": -x.reshape(3, 2)})


def test_shape_arithmetic_makes_nothing_static():
    proto = parsed("(int64[n] x, float[6] v) => (float[] y) { s = Shape(x)  y = Reshape(v, s) }")
    assert from_proto(proto).static_argnames == ()


def test_a_shape_may_depend_on_data():
    proto = parsed("(int64[2, 2] x, float[6] v) => (float[] y) { s = ReduceMax<axes=[0], keepdims=0>(x) "
                   "y = Reshape(v, s) }")  # fmt: skip
    result = on_interpreter(from_proto(proto), np.array([[1, 3], [2, 0]]), normal(6))
    assert_same(result, {"y": normal(6).reshape(2, 3)})


def test_an_index_out_of_range_raises():
    model = from_proto(parsed("(int64[1] i) => (float[1, 2] y) { y = Gather(w, i) }", w=W))
    for run in model, fusecl.compile(model):
        with pytest.raises(IndexError, match="out of bounds"):
            run(np.array([3]))


def test_the_backend():
    node = onnx.helper.make_node("Sub", ["a", "b"], ["c"])
    assert_same(backend.run_node(node, [X, 3 * X]).c, X - 3 * X)
    assert backend.is_compatible(DENSE)
    assert backend.is_compatible(parsed("(float[2] x) => (int64[1, n] y) { y = NonZero(x) }"))
    assert not backend.is_compatible(parsed("(float[2] x) => (float[2] y) { y = StringNormalizer(x) }"))
    with pytest.raises(errors.ArgumentError, match="FUSECL_DEVICE"):
        backend.prepare(DENSE, "CUDA")


def test_neither_format_needs_its_package_until_a_file_does():
    code = """
import sys
sys.modules["onnx"] = sys.modules["openvino"] = None
import fusecl.importers.openvino
fusecl.importers.load_model("a.onnx")
"""
    errors_text = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "pip install 'fusecl[onnx]'" in errors_text.splitlines()[-1]


# A branch that captures values, an operator that ONNX defines as a function, and an 8-bit product.
VARIED = parsed(
    """(float[n, 3] x, bool c, int64[2] shape) => (float[a, b] y) {
    q = QuantizeLinear(x, s)  d = DequantizeLinear(q, s)  e = DequantizeLinear(w, s)  p = MatMul(d, e)
    r = If(c) <then_branch = t () => (float[n, 2] o) { o = MeanVarianceNormalization<axes=[0]>(p) },
               else_branch = f () => (float[n, 2] u) { u = Neg(p) }>
    y = Reshape(r, shape) }""",
    s=np.float32(0.25),
    w=np.int8([[1, 2], [-3, 4], [5, 6]]),
)


@pytest.mark.parametrize("pickler", [pickle, cloudpickle])
def test_a_compiled_model_goes_to_another_process_without_its_file(tmp_path, pickler):
    onnx.save(VARIED, tmp_path / "m.onnx")
    model, inputs = load_model(tmp_path / "m.onnx"), (X, np.array(True), np.int64([2, 4]))
    compiled = fusecl.compile(model)
    expected = compiled(*inputs)
    (tmp_path / "m.onnx").unlink()
    assert repr(pickler.loads(pickler.dumps(model))) == repr(model)
    source = "import pickle, sys; f, x = pickle.load(sys.stdin.buffer); pickle.dump(f(*x), sys.stdout.buffer)"
    output = subprocess.check_output([sys.executable, "-c", source], input=pickler.dumps((compiled, inputs)))
    assert_same(pickle.loads(output), expected)


def test_sequences_and_optional_values_as_inputs_and_outputs():
    proto = parsed("""(optional(seq(float[n])) cache, float[n] x)
        => (seq(float[n]) more, optional(float[n]) none) {
        has = OptionalHasElement(cache)
        old = If<then_branch = t() => (seq(float[n]) a) { a = OptionalGetElement(cache) },
                 else_branch = f() => (seq(float[n]) b) { b = SequenceEmpty() }>(has)
        y = Neg(x)  more = SequenceInsert(old, y)  none = Optional() }""", 18)  # fmt: skip
    model = from_proto(proto)
    assert str(model.inputs[0]) == "cache: list of float32[n] or None"
    for run in model, fusecl.compile(model):
        assert_same(run(None, X[0]), {"more": [-X[0]], "none": None})
        assert_same(run([X[1], B[0]], X[0]), {"more": [X[1], B[0], -X[0]], "none": None})
    with pytest.raises(errors.DTypeError, match="'cache' is not a list"):
        model(X, X[0])
