"""Random operators: their distributions, and which numbers a call gets."""

import numpy as np
import pytest
from harness import assert_same
from scipy import stats

import fusecl
from fusecl.importers import ModelError
from fusecl.importers.onnx.reader import from_proto

from .models import inferred, on_interpreter, parsed

N = 20_000
X = np.full(N, 0.3, np.float32)
NODES = f"""normal = RandomNormal<shape=[{N}], mean=2.0, scale=3.0, dtype=11>()
    uniform = RandomUniform<shape=[{N}], low=-1.0, high=4.0>()
    first = RandomNormalLike(x)  second = RandomNormalLike(x)  half = RandomUniformLike<dtype=10>(x)
    coins = Bernoulli<dtype=9>(x)  dice = Multinomial<sample_size={N}>(logits)
    dropped, mask = Dropout(x, ratio, training)"""
OUTPUTS = "normal uniform first second half coins dice dropped mask"
WEIGHTS = {"logits": np.float32([[0, np.log(3), -np.inf], [-np.inf, 90, 90]]), "ratio": np.float32(0.25)}


@pytest.mark.parametrize("prepare", [lambda model: model, fusecl.compile], ids=["numpy", "device"])
def test_distributions_and_fresh_numbers_in_each_call(prepare):
    run = prepare(from_proto(inferred(NODES, {"x": X}, OUTPUTS, training=True, **WEIGHTS)))
    np.random.seed(0)
    drawn, following = run(X), run(X)
    assert [x.dtype.char for x in drawn.values()] == list("dfffe?if?")
    laws = {
        "normal": stats.norm(2, 3),
        "uniform": stats.uniform(-1, 5),
        "first": stats.norm(),
        "half": stats.uniform(),
    }
    for name, law in laws.items():
        assert stats.kstest(drawn[name].astype(float), law.cdf).pvalue > 1e-3, name
    assert abs(np.corrcoef(drawn["first"], drawn["second"])[0, 1]) < 0.03
    shares = [np.bincount(row, minlength=3) / N for row in drawn["dice"]]
    np.testing.assert_allclose(shares, [[0.25, 0.75, 0], [0, 0.5, 0.5]], rtol=0.05)
    np.testing.assert_allclose([drawn["coins"].mean(), drawn["mask"].mean()], [0.3, 0.75], rtol=0.04)
    assert_same(drawn["dropped"], X * drawn["mask"] / 0.75)
    assert not any(np.array_equal(drawn[name], following[name]) for name in drawn)
    np.random.seed(0)
    assert_same(run(X), drawn)


def test_a_seed_gives_each_loaded_model_the_same_calls():
    proto = inferred("y = RandomUniformLike<seed=7.0>(x)", {"x": X})
    first, second = ([run(X)["y"] for _ in "ab"] for run in (fusecl.compile(from_proto(proto)) for _ in "ab"))
    assert_same(first, second)
    assert not np.array_equal(*first)


def test_each_step_of_a_loop_draws_anew():
    proto = parsed("""(float[2] x) => (float[2] y, float[50, 2] rows) { n = Constant<value_int=50>()
        y, rows = Loop<body = b(int64 i, bool c, float[2] v) => (bool d, float[2] w, float[2] r) {
            r = RandomNormalLike(v)  w = Add(v, r)  d = Identity(c) }>(n, "", x) }""")
    walk = on_interpreter(from_proto(proto), X[:2])
    assert len(np.unique(walk["rows"])) > 95
    np.testing.assert_allclose(walk["y"], X[:2] + walk["rows"].sum(axis=0), atol=1e-4)


def test_the_limit_on_size_holds():
    with pytest.raises(ModelError, match="past the limit of 8 GiB"):
        from_proto(inferred("y = RandomNormal<shape=[99999, 99999]>()", {}))()
