"""Functions that can reach, or are given, the objects of other libraries."""

from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import numba
import numpy as np
import pandas as pd
import pytest
from numpy.random import randn
from scipy import interpolate, ndimage, optimize, sparse, stats
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import StandardScaler

import fusecl

X = np.arange(12, dtype="f4").reshape(4, 3) ** 2
FRAME = pd.DataFrame(X, columns=list("abc")).assign(label=list("wxyz"))
MODEL = LinearRegression().fit(X, [1, 2, 4, 8])
SCALER = StandardScaler().fit(FRAME[["a", "b", "c"]])
OTHERS = interpolate.CubicSpline([0, 1, 2], [0, 1, 4]), sparse.eye(3, format="csr"), stats.norm(1, 2)


@numba.njit
def doubled(n):
    return 2 * n


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * len(FRAME),
        lambda x: x.T * FRAME["a"].to_numpy() + FRAME["b"].mean(),
        lambda x: x @ MODEL.coef_ + MODEL.intercept_,
        lambda x: (x - SCALER.mean_) / SCALER.scale_,
        lambda x: x * doubled(3),
        lambda x: x if x.ndim else randn(3),
        lambda x: x * len(OTHERS),
    ],
)
def test_a_function_that_can_reach_them(function):
    fusecl.testing.assert_matches_numpy(fusecl.compile(function), X)


def test_a_draw_through_an_imported_name_is_fresh():
    noisy = fusecl.compile(lambda x: x + randn(3))
    assert (noisy(X) != noisy(X)).all()


def test_the_search_runs_none_of_their_code():
    ran = []

    def spy(*_):
        ran.append(True)
        raise RuntimeError

    hooks = {"__getattr__": spy, "__getattribute__": spy, "__getitem__": spy, "__iter__": spy, "values": spy}
    hooks |= dict.fromkeys(("__class__", "__dict__", "__module__", "__wrapped__"), property(spy))
    classes = [type("Lazy", (base,), hooks) for base in (object, list, tuple, dict)]
    guarded = type("Meta", (type,), {"__getattribute__": spy})("Guarded", (), {})
    strangers = [*(cls() for cls in classes), *classes, guarded, guarded()]
    ran.clear()
    np.testing.assert_array_equal(fusecl.compile(lambda x: x + len(strangers))(X), X + 10)
    assert not ran


@pytest.mark.parametrize("value", [FRAME, FRAME["a"], FRAME.index, MODEL], ids=lambda x: type(x).__name__)
def test_as_an_argument_it_is_refused_by_name(value):
    with pytest.raises(
        fusecl.DTypeError, match=f"`given`: a {type(value).__name__} cannot be traced.*np.asarray"
    ):
        fusecl.compile(lambda x, given: x)(X, value)


def test_as_a_static_argument_an_estimator_works_and_a_frame_is_refused():
    predict = fusecl.compile(lambda x, model: x @ model.coef_ + model.intercept_, static_argnames="model")
    np.testing.assert_allclose(predict(X, MODEL), MODEL.predict(X), rtol=1e-4)
    with pytest.raises(fusecl.DTypeError, match="a static DataFrame must be hashable"):
        predict(X, FRAME)


def test_libraries_that_are_called_on_plain_values_get_true_arrays():
    def program(x):
        grown = np.zeros(4, bool)
        ndimage.binary_dilation(np.array([False, True, False, False]), output=grown)
        frame = pd.DataFrame({"a": np.arange(4.0), "b": np.ones(4)})
        slope = LinearRegression().fit(frame[["a"]], frame["a"] * 2).coef_[0]
        root = optimize.brentq(lambda t: t * t - 2 if t > 0 else -1, 0, 2)
        smooth = ndimage.uniform_filter1d(np.arange(4.0), 3)
        smooth += x[:, 0]
        return x.T * grown * slope * root + smooth

    fusecl.testing.assert_matches_numpy(fusecl.compile(program), X)


def test_a_library_may_not_write_to_a_global_array():
    table = np.zeros(4)
    with pytest.raises(fusecl.UnsupportedError, match="lets a library write"):
        fusecl.compile(lambda x: ndimage.uniform_filter1d(np.ones(4), 3, output=table))(X)
    assert not table.any()


def test_other_threads_pickle_and_compile_during_a_trace():
    def elsewhere():
        pickled = cloudpickle.dumps(lambda: np.zeros(2))
        return cloudpickle.loads(pickled)().sum() + numba.njit(lambda: np.ones(3).sum())()

    def program(x):
        with ThreadPoolExecutor(1) as pool:
            return x * pool.submit(elsewhere).result()

    np.testing.assert_array_equal(fusecl.compile(program)(X), 3 * X)
