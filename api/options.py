"""The options of `compile`, checked when it is applied."""

import operator
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from fusecl.ir.errors import ArgumentError, LayoutError
from fusecl.ir.layout import rank_of
from fusecl.runtime.device import Device


@dataclass(frozen=True)
class Options:
    static_argnums: tuple[int, ...]
    static_argnames: tuple[str, ...]
    outputs: tuple[str, ...] | None
    device: Device | str | int | None
    layout: str
    precision: str
    float64: str
    disable: tuple[str, ...]
    tune: bool
    captures: str = "snapshot"
    dynamic: bool | str = "auto"
    is_eager: bool = False
    """For an operation on `Array`s, which all of a program's dtypes and shapes pass through."""

    def __post_init__(self) -> None:
        if self.outputs and len(set(self.outputs)) < len(self.outputs):
            raise ArgumentError(f"outputs must be distinct names, not {list(self.outputs)}")
        if not isinstance(self.device, Device | str | Integral | None) or isinstance(self.device, bool):
            raise ArgumentError(f"device must be a Device, an index or part of a name, not {self.device!r}")
        if self.layout != "auto" and rank_of(self.layout) < 3:
            raise LayoutError(
                f"layout {self.layout} has no spatial axes, so no convolution or pooling can use it"
            )
        _require_among("precision", self.precision, ("highest", "tf32"))
        _require_among("float64", self.float64, ("keep", "demote"))
        _require_among("captures", self.captures, ("snapshot", "follow"))
        _require_among("dynamic", self.dynamic, ("auto", True, False))
        _require_among("tune", self.tune, (False, True))
        for name in self.disable:
            from fusecl.passes.pipeline import OPTIONAL

            _require_among("a pass in disable", name, OPTIONAL)


def _require_among(what: str, value: object, choices: tuple[object, ...]) -> None:
    if not isinstance(value, Hashable) or value not in choices:
        raise ArgumentError(f"{what} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def names(option: str, value: Any) -> tuple[str, ...]:
    """One name, or several."""
    found = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
    if not all(isinstance(name, str) for name in found):
        raise ArgumentError(f"{option} must be a name or a list of names, not {value!r}")
    return found


def positions(option: str, value: Any) -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, value if isinstance(value, Iterable) else [value]))
    except TypeError:
        raise ArgumentError(f"{option} must be an integer or a list of integers, not {value!r}") from None
