import pkgutil
import subprocess
import sys

import numpy as np
import pytest
import scipy
from harness import check, check_traced
from interpreted import run
from scipy import integrate, ndimage, special
from scipy.integrate import trapezoid as area
from scipy.special import erf

import fusecl
from fusecl.tracer import dispatch

X = np.linspace(-1, 2, 12, dtype=np.float32).reshape(3, 4)


def test_every_spelling_is_recognised():
    def spellings(x):
        return scipy.integrate.trapezoid(x), integrate.trapezoid(y=x), area(x), erf(x), special.erf(x[x > 0])

    check(spellings, X)
    check_traced(eval("lambda x: (area(x), scipy.special.erf(x))"), X)
    np.testing.assert_allclose(fusecl.compile(area)(X), area(X), 1e-6)


def test_every_registered_name_is_scipys():
    names = [name for name in dispatch.IMPLEMENTATIONS if isinstance(name, str)]
    for name in names:
        assert (
            dispatch.IMPLEMENTATIONS[dispatch.key_of(pkgutil.resolve_name(name))]
            is dispatch.IMPLEMENTATIONS[name]
        )


def test_scipy_itself_runs_on_plain_values():
    check_traced(lambda x: x * area([1, 2, 4]) + integrate.simpson([1, 2, 4]) + special.zeta(3.0), X)


def test_a_scratch_array_is_an_operand_and_an_output():
    def filled(x):
        y, z = np.zeros(4, np.float32), np.zeros(4, np.float32)
        y[1:] = x[0, 1:]
        erf(y, out=z)
        return area(y), z

    check_traced(filled, X)


def test_what_is_missing_is_refused_by_name():
    with pytest.raises(fusecl.UnsupportedError, match="airy"):
        run(lambda x: special.airy(x), X)
    with pytest.raises(fusecl.TracedValueError, match=r"SciPy's `label` cannot be compiled"):
        run(lambda x: ndimage.label(x > 0), X)


def test_scipy_is_not_imported():
    program = "import sys, fusecl; assert 'scipy' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)
