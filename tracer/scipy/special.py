"""`scipy.special`."""

from typing import Any

from fusecl.ir import build
from fusecl.tracer.arrays.array import as_node
from fusecl.tracer.dispatch import implements
from fusecl.tracer.functions.common import Array, array_of, deliver, inexact


@implements("scipy.special.erf", limits="real numbers")
def erf(x: Array, /, out: Any = None) -> Array:
    return deliver(build.make("erf", as_node(x, inexact(array_of(x).dtype))), out, "same_kind")
