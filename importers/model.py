"""A loaded model, as its user sees it."""

import inspect
import keyword
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from fusecl.importers.errors import ModelError
from fusecl.importers.graph import Graph
from fusecl.importers.inputs import TensorInfo, checked, from_numbers
from fusecl.importers.narrow import carried
from fusecl.ir.errors import ArgumentError

_MAX_STATIC_ELEMENTS = 64


def _may_be_static(info: TensorInfo) -> bool:
    """Only sizes and scales. If data were static, all that follows from it would be computed on the host."""
    if info.dtype is None or info.is_sequence or (info.shape is not None and len(info.shape) > 1):
        return False
    length = None if info.shape is None else (*info.shape, 1)[0]
    return length <= _MAX_STATIC_ELEMENTS if isinstance(length, int) else info.dtype.kind in "iu"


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

    def _with_arrays(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """With each list of numbers as one array. `compile` would take each number for an argument."""
        by_name = {info.name: info for info in self.inputs}

        def converted(info: TensorInfo | None, value: Any) -> Any:
            return from_numbers(info, value) if info and type(value) in (list, tuple) else value

        arrays = *map(converted, self.inputs, args), *args[len(self.inputs) :]
        return arrays, {name: converted(by_name.get(name), x) for name, x in kwargs.items()}

    def __call__(self, /, *args: Any, **kwargs: Any) -> dict[str, Any]:
        sizes: dict[str, tuple[int, str]] = {}
        arrays = [checked(*pair, sizes) for pair in zip(self.inputs, self._bound(args, kwargs), strict=True)]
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
