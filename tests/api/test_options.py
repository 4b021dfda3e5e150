"""The options of `compile`."""

import re

import numpy as np
import pytest
from harness import assert_same
from targets import device_like

import fusecl
from fusecl import Spec, compile, nn, to_device
from fusecl.passes.pipeline import OPTIONAL

RANDOM = np.random.default_rng(0)
X = np.float32([1, 2, 3, 4])
IMAGE, FILTERS, SCALE = (
    RANDOM.normal(size=s).astype(np.float32) for s in ((1, 5, 6, 6), (6, 5, 3, 3), (6, 1, 1))
)


def pooled(x):
    return nn.max_pool2d(nn.conv2d(x, FILTERS), 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"static_argnums": 2}, "has 2, but there are 2 positional"),
        ({"static_argnums": -3}, "has -3"),
        ({"static_argnums": "x"}, "static_argnums must be an integer"),
        ({"static_argnames": "z"}, "'z', but the parameters are x, y"),
        ({"static_argnames": [0]}, "static_argnames must be a name"),
        ({"outputs": 3}, "outputs must be a name"),
        ({"outputs": ["a", "a"]}, "distinct"),
        ({"device": 1.5}, "device must be"),
        ({"device": True}, "device must be"),
        ({"layout": "nchw"}, "unknown layout 'nchw'.*NCHW"),
        ({"layout": None}, "unknown layout None"),
        ({"layout": "NC"}, "no spatial axes"),
        ({"precision": "high"}, "'highest', 'tf32', not 'high'"),
        ({"precision": X}, "precision must be"),
        ({"float64": True}, "'keep', 'demote', not True"),
        ({"disable": ["prune"]}, "'fold_reorders'.*not 'prune'"),
        ({"tune": "yes"}, "tune must be"),
    ],
)
def test_a_bad_option_is_refused_when_compile_is_applied(options, message):
    with pytest.raises(ValueError, match=message) as caught:
        compile(**options)(lambda x, y: x + y)
    assert isinstance(caught.value, fusecl.Error)


def test_compile_takes_a_function():
    with pytest.raises(fusecl.DTypeError, match="Pass options by keyword"):
        compile("gpu")


def test_device_takes_a_device_an_index_or_a_name():
    default = fusecl.default_device()
    for choice in (default, fusecl.devices().index(default), str(default).upper()):
        assert str(default) in repr(compile(np.negative, device=choice).lower(X))
    with pytest.raises(fusecl.DeviceError, match=r"'abacus' matches no device\. The devices are 0"):
        compile(np.negative, device="abacus")(X)


def test_a_function_follows_its_arrays_unless_it_has_a_device():
    other = device_like("sse")
    assert compile(np.negative)(to_device(X, other)).device is other
    with pytest.raises(fusecl.DeviceError, match="Move it with to_device"):
        compile(np.negative, device=other)(to_device(X))


def network(x, q):
    y = nn.relu(nn.conv2d(x, FILTERS, padding=1) * SCALE + SCALE) * 1
    rows = (np.exp(-y) + np.exp(-y) + np.cos(fusecl.stop_gradient(SCALE))).reshape(36, 6)
    return nn.softmax(q @ rows.T) @ rows, rows @ rows[0]


@pytest.mark.parametrize("disabled", [(), *[(name,) for name in OPTIONAL], OPTIONAL], ids=",".join)
def test_results_stay_the_same_without_optional_passes(disabled):
    queries = np.random.default_rng(1).normal(size=(40, 6)).astype(np.float32)
    compiled = compile(network, disable=disabled)
    assert_same(compiled(IMAGE, queries), network(IMAGE, queries))
    assert set(compiled.lower(IMAGE, queries).stages).isdisjoint(set(disabled) - {"fuse"})


def test_without_fusion_each_operation_is_a_kernel():
    assert len(compile(lambda x: np.exp(x) + 1, disable="fuse").lower(X).kernels) == 2


@pytest.mark.parametrize("layout", ["NCHW", "NHWC", "yxfb", "b_fs_yx_fsv4", "b_fs_yx_fsv32"])
def test_layout_is_what_convolution_and_pooling_use(layout):
    steps = compile(pooled, layout=layout, disable="fold_reorders").lower(IMAGE).exec_graph()
    assert [x.layout for x in steps if x.type in ("Conv", "Pool")] == [layout, layout]
    assert steps[-1].layout == "NCHW"


def test_a_layout_that_no_window_can_use_names_both_ranks():
    with pytest.raises(fusecl.LayoutError, match=r"test_options.py:\d+: .*rank 5, but this conv has rank 4"):
        compile(pooled, layout="NDHWC").lower(IMAGE)


def test_tf32_is_only_a_permission():
    a = RANDOM.integers(-4, 5, (32, 32)).astype(np.float32)
    assert_same(compile(np.matmul, precision="tf32")(a, a), a @ a)


def almost_cancel(x):
    return (x + 1e-10) - x


def test_float64_is_real_by_default():
    assert_same(compile(almost_cancel)(np.ones(3)), almost_cancel(np.ones(3)))


def test_a_device_without_float64_names_the_option():
    with pytest.raises(fusecl.DeviceError, match=r'needs float64.*float64="demote"'):
        compile(almost_cancel, device=device_like("small"))(np.ones(3))


def test_python_floats_need_no_float64():
    compiled = compile(lambda x, rate: x * rate + 0.5, device=device_like("small"))
    assert_same(compiled(X, 0.25), X * 0.25 + 0.5)
    assert "double" not in compiled.lower(X, 0.25).kernels[0].source


@pytest.mark.parametrize("device", ["native", "small"])
def test_demote_computes_in_float32_and_keeps_the_dtype(device):
    x = np.float64([1, 1 / 3, -7e20])
    compiled = compile(lambda x: (almost_cancel(x), x * 3), float64="demote", device=device_like(device))
    assert_same(compiled(x), (np.zeros(3), (x.astype(np.float32) * 3).astype(np.float64)))
    if device == "small":
        assert not any(re.search(r"\bdouble\d*\b", kernel.source) for kernel in compiled.lower(x).kernels)


def tagged(x):
    hidden = fusecl.name(x + 1, "hidden")
    return {"sine": np.sin(hidden), "twice": hidden * 2}


def test_outputs_are_keys_or_tags_in_the_order_asked_for():
    compiled = compile(tagged, outputs=["twice", "hidden"])
    assert_same(compiled(X), {"twice": X * 2 + 2, "hidden": X + 1})
    assert "sin" not in compiled.lower(X).ir()
    assert list(compile(tagged, outputs="sine").lower(X).exec_graph()[-1].names) == ["sine"]


def test_an_inlined_function_keeps_its_outputs():
    inner = compile(tagged, outputs=["hidden"])
    assert_same(compile(lambda x: inner(inner(x)["hidden"]))(X), {"hidden": X + 2})


def test_an_unknown_output_lists_the_known_ones():
    with pytest.raises(fusecl.ArgumentError, match=r"'cosine'.*'hidden', 'sine', 'twice'"):
        compile(tagged, outputs=["cosine"]).lower(Spec(4))
