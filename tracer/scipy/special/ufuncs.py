"""The formulas as ufuncs. SciPy's own loops decide the dtypes."""

import sys
from typing import Any

import numpy as np

from fusecl.ir.errors import UnsupportedError
from fusecl.ir.graph import Node
from fusecl.tracer.dispatch import implements
from fusecl.tracer.functions import ufunc_calls
from fusecl.tracer.scipy.special import bessel, errors, gammas, incomplete, logistic
from fusecl.tracer.scipy.special.terms import Formula
from fusecl.tracer.transforms.algebra import Term

_REAL = "real numbers"
_NEAR_ZEROS = f"{_REAL}. Near a zero the error is absolute"
_FORMULAS: dict[str, tuple[Formula, ...]] = {
    _REAL: (
        *(errors.erf, errors.erfc, errors.erfcx, errors.erfinv, errors.erfcinv),
        *(errors.ndtr, errors.log_ndtr, errors.ndtri),
        *(gammas.gamma, gammas.gammaln, gammas.loggamma, gammas.gammasgn, gammas.rgamma, gammas.beta),
        *(bessel.i0, bessel.i1, bessel.i0e, bessel.i1e, bessel.k0, bessel.k1, bessel.k0e, bessel.k1e),
        *(logistic.expit, logistic.log_expit, logistic.logit, logistic.xlogy, logistic.xlog1py),
        *(logistic.entr, logistic.rel_entr, logistic.kl_div, np.expm1, np.log1p, np.exp2, np.cbrt),
    ),
    _NEAR_ZEROS: (gammas.digamma, gammas.betaln, bessel.j0, bessel.j1, bessel.y0, bessel.y1),
    "derivatives only with respect to `x`": (incomplete.gammainc, incomplete.gammaincc, incomplete.betainc),
}


def _register(formula: Formula, limits: str) -> None:
    names = ("psi", "digamma") if formula is gammas.digamma else (formula.__name__,)
    name = names[0]

    def apply(_: np.ufunc, operands: list[Node]) -> list[Node]:
        if any(x.dtype.kind == "c" for x in operands):
            raise UnsupportedError(f"scipy.special.{name} cannot be compiled for complex numbers")
        return [formula(*map(Term, operands)).node]

    @implements(*(f"scipy.special.{x}" for x in names), limits=limits)
    def call(*inputs: Any, out: Any = None, where: Any = True, dtype: Any = None, **options: Any) -> Any:
        # With SciPy's switch for the Array API, the public name is that of a wrapper.
        ufunc = getattr(sys.modules["scipy.special._ufuncs"], name)
        inputs, out = inputs[: ufunc.nin], inputs[ufunc.nin :] or out
        outs = out if out is None or type(out) is tuple else (out,)
        return ufunc_calls.call(ufunc, *inputs, out=outs, where=where, dtype=dtype, apply=apply, **options)


for _limits, _formulas in _FORMULAS.items():
    for _formula in _formulas:
        _register(_formula, _limits)
