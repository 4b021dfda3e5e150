"""Sequences, which are lists, and optional values, which may be None. Both are known while tracing."""

from typing import Any

import numpy as np

from fusecl.importers import slicing
from fusecl.importers.arrays import Tensor, single
from fusecl.importers.errors import ModelError
from fusecl.importers.operators.control import Body
from fusecl.importers.operators.registry import operator


@operator("SequenceEmpty")
def sequence_empty(*, dtype: Any = None) -> list[Tensor]:
    return []


@operator("SequenceConstruct")
def sequence_construct(*items: Tensor) -> list[Tensor]:
    return list(items)


@operator("SequenceLength", unread=["items"])
def sequence_length(items: list[Tensor]) -> Tensor:
    return np.array(len(items), np.int64)


@operator("SequenceAt", static=["position"])
def sequence_at(items: list[Tensor], position: Any) -> Tensor:
    return items[single(position)]


@operator("SequenceInsert", static=["position"])
def sequence_insert(items: list[Tensor], item: Tensor, position: Any = None) -> list[Tensor]:
    at = len(items) if position is None else single(position)
    if abs(at) > len(items):
        raise IndexError(f"position {at} is out of bounds for a sequence of length {len(items)}")
    return [*items[:at], item, *items[at:]]


@operator("SequenceErase", static=["position"])
def sequence_erase(items: list[Tensor], position: Any = None) -> list[Tensor]:
    rest = list(items)
    del rest[-1 if position is None else single(position)]
    return rest


@operator("SplitToSequence", static=["split"])
def split_to_sequence(x: Tensor, split: Any = None, *, axis: int = 0, keepdims: int = 1) -> list[Tensor]:
    if split is None and not keepdims:
        return [part[...] for part in np.unstack(x, axis=axis)]
    if not isinstance(split, list):
        size, n = 1 if split is None else split, x.shape[axis]
        split = [min(size, n - start) for start in range(0, n, size)]
    return slicing.split(x, split, axis)


@operator("ConcatFromSequence")
def concat_from_sequence(items: list[Tensor], *, axis: int, new_axis: int = 0) -> Tensor:
    return np.stack(items, axis) if new_axis else np.concatenate(items, axis)


@operator("SequenceMap")
def sequence_map(items: list[Tensor], *others: Any, body: Body) -> tuple[list[Tensor], ...]:
    columns = [x if type(x) is list else [x] * len(items) for x in others]
    rows = [body(*operands) for operands in zip(items, *columns, strict=True)]
    return tuple([row[k] for row in rows] for k in range(len(body.graph.outputs)))


@operator("Optional", narrow=["x"])
def optional(x: Any = None, *, type: Any = None) -> Any:
    return x


@operator("OptionalHasElement", unread=["x"], narrow=["x"])
def optional_has_element(x: Any = None) -> Tensor:
    return np.array(x is not None)


@operator("OptionalGetElement", narrow=["x"])
def optional_get_element(x: Any) -> Any:
    if x is None:
        raise ModelError("its optional value is empty")
    return x
