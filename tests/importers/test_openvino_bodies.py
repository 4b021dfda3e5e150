"""`If`, `Loop` and `TensorIterator`, against OpenVINO."""

import pickle
import re

import numpy as np
import pytest
from harness import assert_same

import fusecl

from .models import normal, parsed
from .openvino_models import assert_agrees, on_openvino, opset, saved

X, STATE = normal(2, 6, 3), normal(2, 1, 3)
PLACES = [False, pytest.param(True, marks=pytest.mark.heavy)]


def iterated(ov, folder, stride, extent=6):
    """A recurrence with a sliced, a carried and a fixed input, and with joined and last results."""
    o, size = opset(), abs(stride)
    part, state, gain = (o.parameter(shape, np.float32) for shape in ([2, size, 3], [2, 1, 3], [3]))
    rows = o.tanh(o.add(o.multiply(part, gain), state))
    results = [o.result(x) for x in (rows, o.reduce_mean(rows, [1], True), o.exp(part))]
    x, first = o.parameter([2, extent, 3], np.float32), o.parameter([2, 1, 3], np.float32)
    layer, ends = ov.op.tensor_iterator(), (0, -1) if stride > 0 else (-1, 0)
    layer.set_body(ov.Model(results, [part, state, gain]))
    layer.set_sliced_input(part, x.output(0), ends[0], stride, size, ends[1], 1)
    layer.set_merged_input(state, first.output(0), results[1].output(0))
    layer.set_invariant_input(gain, o.constant(normal(3)).output(0))
    joined = layer.get_concatenated_slices(results[0].output(0), ends[0], stride, size, ends[1], 1)
    last = [layer.get_iter_value(result.output(0), -1) for result in results[1:]]
    return saved(ov, folder, [joined, *last], [x, first])


@pytest.mark.parametrize("on_device", PLACES)
@pytest.mark.parametrize("stride", [1, -1, 2, -3])
def test_a_tensor_iterator(ov, tmp_path, stride, on_device):
    model = assert_agrees(ov, iterated(ov, tmp_path, stride), X, STATE, on_device=on_device)
    assert_same(pickle.loads(pickle.dumps(model))(X, STATE), model(X, STATE))


@pytest.mark.heavy
@pytest.mark.parametrize("stride", [1, -1])
def test_one_trace_iterates_over_any_length(ov, tmp_path, stride):
    path = iterated(ov, tmp_path, stride, extent=-1)
    compiled = fusecl.compile(fusecl.load_model(path), dynamic=True)
    for x in X, normal(2, 11, 3):
        assert_same(list(compiled(x, STATE).values()), on_openvino(ov, path, x, STATE))
    assert compiled.cache_info().traces == 1


def converted(ov, folder, text):
    constants = {"yes": np.array(True), "zero": np.float32(0), "limit": np.float32(40), "five": np.int64(5)}
    ov.save_model(
        ov.Core().read_model(parsed(text, **constants).SerializeToString()), folder / "m.xml", False
    )
    return folder / "m.xml"


def body(results, nodes):
    return f"""<body = step(int64 i, bool c, float[3] s) => (bool d, {results}) {{
        f = Cast<to=1>(i)  a = Abs(s)  b = Add(a, f)  t = Add(b, a)  {nodes} }}>"""


PROGRAMS = {
    "counted, with rows": f"""(float[3] x) => (float[3] y, float[5, 3] z) {{
        y, z = Loop{body("float[3] t, float[3] r", "d = Identity(c)  r = Mul(t, x)")}(five, yes, x) }}""",
    "until the data end it": f"""(float[3] x) => (float[3] y) {{
        y = Loop{body("float[3] t", "m = ReduceMax<keepdims=0>(t)  d = Less(m, limit)")}("", yes, x) }}""",
    "with a count from the data": f"""(float[3] x) => (float[3] y) {{ k = ArgMax<keepdims=0>(x)
        y = Loop{body("float[3] t", "d = Identity(c)")}(k, yes, x) }}""",
    "branch": """(float[3] x) => (float[3] y, float[3] z) { m = ReduceSum<keepdims=0>(x)  c = Less(m, zero)
        y, z = If<then_branch = t() => (float[3] p, float[3] q) { p = Exp(x)  q = Mul(x, m) },
                  else_branch = f() => (float[3] r, float[3] s) { r = Neg(x)  s = Add(r, limit) }>(c) }""",
}


@pytest.mark.parametrize("on_device", PLACES)
@pytest.mark.parametrize("name", PROGRAMS)
def test_loops_and_branches(ov, tmp_path, name, on_device):
    path = converted(ov, tmp_path, PROGRAMS[name])
    for x in np.float32([[0.5, -3, 1], [1, 9, 2]]):
        assert_agrees(ov, path, x, on_device=on_device)


@pytest.mark.parametrize(
    ("pattern", "replacement", "text"),
    [
        (r'start="0"', 'start="2"', r"TensorIterator layer with slices that skip or overlap \(start=2"),
        (r'end="-1"', 'end="3"', "must cover all of an axis of 6"),
        (r'type="Tanh"', 'type="Odd"', r"unsupported operators: Odd \(opset1\)"),
        (r'<input external_port_id="2"[^>]*>', "", "leaves a parameter of its body without a value"),
        (r'<input external_port_id="2"', '<input external_port_id="7"', "more than its 3 inputs"),
        (r'internal_layer_id="\d+"', 'internal_layer_id="99"', "no Parameter layer with the id 99"),
        (r"(?s)<body>.*</body>", "", "lacks its <body>"),
    ],
)
def test_damaged_and_unsupported_bodies(ov, tmp_path, pattern, replacement, text):
    path = iterated(ov, tmp_path, 1)
    damaged, count = re.subn(pattern, replacement, path.read_text())
    assert count
    path.write_text(damaged)
    with pytest.raises(fusecl.Error, match=text):
        fusecl.load_model(path)(X, STATE)
