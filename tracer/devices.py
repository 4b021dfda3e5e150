"""A trace serves any device, so it holds both ways where a CPU and a GPU want different ones."""

from collections.abc import Callable
from typing import Any

from fusecl.ir import build
from fusecl.tracer.arrays.array import wrap
from fusecl.tracer.control_flow.staged import cond


def by_device(on_cpu: Callable[..., Any], on_gpu: Callable[..., Any], *operands: Any) -> Any:
    """Both give the same values, but for rounding. `choose_for_target` keeps one."""
    return cond(wrap(build.make("is_cpu")), on_cpu, on_gpu, *operands)
