"""scikit-learn's estimators give on `Array`s what they give on NumPy arrays."""

import numpy as np
import pytest
import sklearn
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge

from fusecl import Array
from fusecl import array_api as xp

pytestmark = pytest.mark.heavy

ESTIMATORS = [
    PCA(3),
    PCA(3, svd_solver="full", whiten=True),
    PCA(3, svd_solver="randomized", power_iteration_normalizer="QR", random_state=0),
    Ridge(solver="svd"),
    LinearDiscriminantAnalysis(),
]


def results_of(estimator, x, y):
    fitted = clone(estimator).fit(x, y)
    methods = [name for name in ("transform", "predict", "predict_proba") if hasattr(fitted, name)]
    return {name: getattr(fitted, name)(x) for name in methods}, float(fitted.score(x, y))


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-3), (np.float64, 1e-9)])
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=str)
def test_estimators(estimator, dtype, tolerance, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    x, y = make_classification(2000, 12, n_informative=6, n_redundant=0, n_classes=3, random_state=0)
    wanted, wanted_score = results_of(estimator, x.astype(dtype), y)
    with sklearn.config_context(array_api_dispatch=True):
        results, score = results_of(estimator, xp.asarray(x, dtype=dtype), xp.asarray(y))
    assert score == pytest.approx(wanted_score, rel=tolerance)
    for name, want in wanted.items():
        assert type(results[name]) is Array and results[name].dtype == want.dtype
        got = results[name].numpy()
        if type(estimator) is LinearDiscriminantAnalysis and name == "transform":
            got *= np.sign(got[0] * want[0])  # It leaves the signs of singular vectors as they come.
        np.testing.assert_allclose(got, want, atol=tolerance * abs(want).max())
