"""A loaded model, as its user sees it."""

import inspect
import keyword
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fusecl.importers.arrays import Tensor
from fusecl.importers.errors import ModelError
from fusecl.importers.graph import Graph
from fusecl.importers.narrow import carried
from fusecl.ir.errors import ArgumentError, DTypeError, ShapeError

_MAX_STATIC_ELEMENTS = 64


@dataclass(frozen=True)
class TensorInfo:
    """An input or an output, as the file declares it."""

    name: str
    dtype: np.dtype[Any] | None
    """None for an output whose type the file does not tell."""
    shape: tuple[int | str | None, ...] | None
    """A free extent is its name, or None if it has none. The shape is None if even the rank is free."""
    is_sequence: bool = False
    """Whether it is a list of such tensors."""
    is_optional: bool = False
    """Whether it may be None."""

    def __str__(self) -> str:
        extents = ["..."] if self.shape is None else ["?" if n is None else str(n) for n in self.shape]
        tensor = f"{'?' if self.dtype is None else self.dtype}[{', '.join(extents)}]"
        return f"{self.name}: {'list of ' * self.is_sequence}{tensor}{' or None' * self.is_optional}"


def _may_be_static(info: TensorInfo) -> bool:
    """Only sizes and scales. If data were static, all that follows from it would be computed on the host."""
    if info.dtype is None or info.is_sequence or (info.shape is not None and len(info.shape) > 1):
        return False
    length = None if info.shape is None else (*info.shape, 1)[0]
    return length <= _MAX_STATIC_ELEMENTS if isinstance(length, int) else info.dtype.kind in "iu"


def _checked(info: TensorInfo, value: Any, sizes: dict[str, tuple[int, str]]) -> Tensor:
    """`sizes` has each named extent so far, and the input that set it."""
    if value is None and info.is_optional:
        return None
    if info.is_sequence:
        if not isinstance(value, list | tuple):
            raise DTypeError(f"input {info.name!r} is not a list, but the model takes {info}")
        return [_checked(TensorInfo(info.name, info.dtype, info.shape), item, {}) for item in value]
    x = value if hasattr(value, "__array_function__") else np.asarray(value)
    if x.dtype != info.dtype:
        raise DTypeError(
            f"input {info.name!r} has dtype {x.dtype}, but the model takes {info}. Convert it with astype"
        )
    if info.shape is None:
        return x
    pairs = list(zip(info.shape, x.shape, strict=False))
    if x.ndim != len(info.shape) or any(isinstance(wanted, int) and wanted != n for wanted, n in pairs):
        raise ShapeError(f"input {info.name!r} has shape {x.shape}, but the model takes {info}")
    for symbol, n in pairs:
        if isinstance(symbol, str) and (first := sizes.setdefault(symbol, (n, info.name)))[0] != n:
            raise ShapeError(f"{symbol} is {first[0]} in input {first[1]!r}, but {n} in input {info.name!r}")
    return x


def _result(x: Any) -> Any:
    """A copy, because it may be a view of a weight or of an input."""
    if x is None:
        return None
    return list(map(_result, x)) if type(x) is list else carried(x)[...].copy()


class Model:
    """Takes its inputs by position or by name, and returns a dict of its outputs in the file's order.

    Undecorated it runs on NumPy. Under `compile` it is traced, and its weights are constants.
    """

    _source: Graph | Callable[[], Graph]

    def __init__(
        self, name: str, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo], graph: Graph
    ) -> None:
        if graph.captured:
            raise ModelError(f"the value {graph.captured[0]!r} is used, but nothing defines it")
        if not outputs:
            raise ModelError("the model has no outputs. The file is truncated, or is not a model")
        data = [name for name, info in zip(graph.inputs, inputs, strict=True) if not _may_be_static(info)]
        needed = graph.known_first(data=data)
        self._declare(
            name, inputs, outputs, [k for k, name in enumerate(graph.inputs) if name in needed], graph
        )

    @property
    def _graph(self) -> Graph:
        graph = self._source  # Another thread may replace it.
        if not isinstance(graph, Graph):
            graph = self._source = graph()
        return graph

    def _declare(
        self,
        name: str,
        inputs: Sequence[TensorInfo],
        outputs: Sequence[TensorInfo],
        static: Sequence[int],
        source: Graph | Callable[[], Graph],
    ) -> None:
        self.__name__ = name
        self._source = source
        self._fingerprint: str | None = None
        """Of the files that it was read from."""
        self.inputs, self.outputs, self.static_argnums = tuple(inputs), tuple(outputs), tuple(static)
        self.static_argnames = tuple(inputs[k].name for k in self.static_argnums)
        """The inputs that decide a shape. `compile` traces once for each of their values."""
        if all(x.name.isidentifier() and not keyword.iskeyword(x.name) for x in inputs):
            kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
            self.__signature__ = inspect.Signature([inspect.Parameter(x.name, kind) for x in inputs])

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, infos)) for infos in (self.inputs, self.outputs))
        return f"<model {self.__name__}({inputs}) -> {outputs}>"

    def _bound(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        names = [info.name for info in self.inputs]
        given = dict(zip(names, args, strict=False))
        problems = [f"{len(args)} inputs are given"] if len(args) > len(names) else []
        problems += [f"there is no input {name!r}" for name in kwargs if name not in names]
        problems += [f"input {name!r} is given twice" for name in kwargs if name in given]
        given.update(kwargs)
        problems += [f"input {name!r} is missing" for name in names if name not in given]
        if problems:
            raise ArgumentError(
                f"{problems[0]}. The model takes {', '.join(map(str, self.inputs)) or 'none'}"
            )
        return [given[name] for name in names]

    def __call__(self, /, *args: Any, **kwargs: Any) -> dict[str, Any]:
        sizes: dict[str, tuple[int, str]] = {}
        arrays = [_checked(*pair, sizes) for pair in zip(self.inputs, self._bound(args, kwargs), strict=True)]
        results = self._graph.run(dict(zip(self._graph.inputs, arrays, strict=True)))
        return {info.name: _result(x) for info, x in zip(self.outputs, results, strict=True)}


def deferred(
    name: str,
    inputs: Sequence[TensorInfo],
    outputs: Sequence[TensorInfo],
    static: Sequence[int],
    read: Callable[[], Graph],
) -> Model:
    """A model whose graph is read when it is first needed."""
    model = Model.__new__(Model)
    model._declare(name, inputs, outputs, static, read)
    return model
