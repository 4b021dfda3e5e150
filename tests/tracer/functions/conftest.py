"""Cases are expressions over the arrays named here, so that each is its own test id."""

import ast
import copy
import warnings

import numpy as np
import pytest
from harness import check, check_traced
from interpreted import run

from fusecl.ir.errors import Error

SHAPES = {
    **{"a": (2, 3, 4), "b": (2, 3, 4), "m": (3, 4), "n": (4, 3), "sq": (3, 3), "cube": (3, 3, 3)},
    **{"v": (4,), "w": (4,), "u": (3,), "long": (37,), "s": (), "e": (0, 3), "one": (1, 3, 1)},
}
DTYPES = ("?", "i1", "u1", "i4", "i8", "u8", "f2", "f4", "f8", "c8", "c16")
NUMPY_ERRORS = (np.exceptions.AxisError, OverflowError, IndexError, ValueError, TypeError)


def operand(name, dtype):
    """Small multiples of 1/4, so that sums are exact. `holes` has NaN, `mask` is bool, `idx` is int64."""
    if name == "mask":
        return np.arange(12).reshape(3, 4) % 3 != 1
    if name == "idx":
        return np.array([2, 0, 2, 1])
    if name == "scale":
        return 0.25
    dtype, shape = np.dtype(dtype), SHAPES.get(name, (3, 4))
    real, imag = np.random.default_rng(list(name.encode())).integers(-6, 10, (2, *shape))
    values = {"b": real > 0, "u": abs(real), "i": real, "f": real / 4, "c": (real + 1j * imag) / 4}
    result = np.array(values[dtype.kind], dtype)
    if name == "holes" and dtype.kind in "fc":
        result[0, 1] = result[2, 0] = result[2, 2] = np.nan
    return result


def poke(result):
    """Write to a result, which changes the arguments if and only if it is a view of them."""
    for array in result if isinstance(result, list | tuple) else [result]:
        array[...] = 1
    return result


def function_of(expression, dtype):
    used = {node.id for node in ast.walk(ast.parse(expression)) if isinstance(node, ast.Name)}
    names = [name for name in (*SHAPES, "holes", "mask", "idx", "scale") if name in used]
    scope = {"np": np, "la": np.linalg, "poke": poke, "nan": np.nan, "inf": np.inf}
    return eval(f"lambda {', '.join(names)}: ({expression})", scope), [operand(x, dtype) for x in names]


def agrees(function, *args):
    """Whether NumPy takes the call. If it does the results match, and if not the errors do."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            function(*copy.deepcopy(args))
        except NUMPY_ERRORS as error:
            with pytest.raises(next(cls for cls in NUMPY_ERRORS if isinstance(error, cls))) as caught:
                run(function, *args)
            assert isinstance(caught.value, Error)
            return False
        check_traced(function, *args)
        return True


class Cases:
    agrees = staticmethod(agrees)

    def sweep(self, expression, dtypes=DTYPES):
        """On the interpreter, in every dtype."""
        taken = []
        for dtype in dtypes:
            function, args = function_of(expression, dtype)
            try:
                taken.append(agrees(function, *args))
            except BaseException as error:
                error.add_note(f"with dtype {np.dtype(dtype)}")
                raise
        assert any(taken), "NumPy refuses this case in every dtype"

    def refused(self, expression):
        function, args = function_of(expression, "f4")
        assert not agrees(function, *args)

    def run(self, expression, dtype="f4"):
        function, args = function_of(expression, dtype)
        return run(function, *args)

    def on_device(self, expression, dtype="f4"):
        function, args = function_of(expression, dtype)
        check(function, *args)


@pytest.fixture
def cases():
    return Cases()
