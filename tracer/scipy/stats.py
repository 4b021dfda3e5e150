"""`scipy.stats.norm`, which computes in float64 whatever it is given."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fusecl.ir.errors import UnsupportedError
from fusecl.tracer.arrays import padded
from fusecl.tracer.arrays.array import as_node, wrap
from fusecl.tracer.dispatch import IMPLEMENTATIONS, implements
from fusecl.tracer.functions.common import Array, array_of, deliver
from fusecl.tracer.scipy.special import errors
from fusecl.tracer.trace import located
from fusecl.tracer.transforms.algebra import Term

_LIMITS = "The result is float64, as in SciPy"
_ROOT_TWO_PI = math.sqrt(2 * math.pi)


def _special(formula: Callable[[Any], Any], x: Array) -> Array:
    return wrap(formula(Term(as_node(x, np.float64))).node)


def _where_valid(result: Array, scale: Array) -> Array:
    return deliver(np.where(scale > 0, result, np.nan))


_OF_VALUES = {
    "pdf": lambda z, scale: np.exp(-0.5 * z * z) / _ROOT_TWO_PI / scale,
    "logpdf": lambda z, scale: -0.5 * z * z - math.log(_ROOT_TWO_PI) - np.log(scale),
    "cdf": lambda z, _: _special(errors.ndtr, z),
    "logcdf": lambda z, _: _special(errors.log_ndtr, z),
    "sf": lambda z, _: _special(errors.ndtr, -z),
    "logsf": lambda z, _: _special(errors.log_ndtr, -z),
}


def _register_of_value(name: str) -> None:
    @implements(f"scipy.stats.norm.{name}", limits=_LIMITS)
    def method(x: Array, loc: Array = 0, scale: Array = 1) -> Array:
        x, loc, scale = map(array_of, (x, loc, scale))
        return _where_valid(_OF_VALUES[name](array_of((x - loc) / scale, np.float64), scale), scale)


def _register_quantile(name: str, sign: int) -> None:
    @implements(f"scipy.stats.norm.{name}", limits=_LIMITS)
    def method(q: Array, loc: Array = 0, scale: Array = 1) -> Array:
        return _where_valid(
            sign * _special(errors.ndtri, q) * array_of(scale) + array_of(loc), array_of(scale)
        )


for _name in _OF_VALUES:
    _register_of_value(_name)
_register_quantile("ppf", 1)
_register_quantile("isf", -1)


@implements("scipy.stats.norm", limits="It has the methods of this table")
class FrozenNormal:
    def __init__(self, loc: Array = 0, scale: Array = 1) -> None:
        self._parameters = {"loc": loc, "scale": scale}

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if f"scipy.stats.norm.{name}" not in IMPLEMENTATIONS:
            raise located(
                UnsupportedError(f"scipy.stats.norm.{name} cannot be compiled with traced parameters")
            )
        return lambda *args, **kwargs: padded.call(
            f"scipy.stats.norm.{name}", args, kwargs | self._parameters, None
        )
