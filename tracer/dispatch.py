"""The table from NumPy's functions to their traced forms."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from fusecl.ir.errors import UnsupportedError

Implementation = TypeVar("Implementation", bound=Callable[..., Any])

IMPLEMENTATIONS: dict[object, Callable[..., Any]] = {}
"""By NumPy function, ufunc, or `(ufunc, method name)`."""


def implements(*targets: object) -> Callable[[Implementation], Implementation]:
    """Register a traced form. It takes NumPy's parameter names, and only those that it honours."""

    def register(implementation: Implementation) -> Implementation:
        IMPLEMENTATIONS.update(dict.fromkeys(targets, implementation))
        return implementation

    return register


def name_of(target: Any) -> str:
    if isinstance(target, tuple):
        return f"{name_of(target[0])}.{target[1]}"
    return f"{getattr(target, '__module__', 'numpy').replace('numpy', 'np', 1)}.{target.__name__}"


def call(target: object, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    implementation = IMPLEMENTATIONS.get(target)
    if implementation is None:
        raise UnsupportedError(f"{name_of(target)} cannot be compiled. Call it outside the compiled function")
    try:
        return implementation(*args, **kwargs)
    except TypeError:
        try:
            inspect.signature(implementation).bind(*args, **kwargs)
        except TypeError as mismatch:
            raise UnsupportedError(f"{name_of(target)} cannot be compiled so: {mismatch}") from None
        raise
