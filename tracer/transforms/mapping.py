"""`vmap` while a function is being traced."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fusecl.ir import build
from fusecl.ir.axes import moved
from fusecl.ir.batching import Lanes
from fusecl.ir.errors import ArgumentError, AxisError, ShapeError, UnsupportedError
from fusecl.ir.sizes import agree
from fusecl.tracer import trees
from fusecl.tracer.arrays.array import Form, as_node, as_size, axis_order, is_traced, wrap
from fusecl.tracer.arrays.padded import whole
from fusecl.tracer.control_flow.carry import LeafType
from fusecl.tracer.trace import operation
from fusecl.tracer.transforms.members import in_turn
from fusecl.tracer.transforms.staging import Staged
from fusecl.tracer.transforms.vectorize import vectorize


def _axis_of_each_leaf(axes: Any, tree: Any, option: str, of: str) -> list[int | None]:
    (entries, prefix), structure = trees.flatten(axes), trees.flatten(tree)[1]
    try:
        # Leaves are numbered because dicts are matched by key, in whatever order.
        branches = prefix.flatten_up_to(structure.unflatten(range(structure.num_leaves)))
    except ValueError:
        sketch = structure.unflatten("*" * structure.num_leaves)
        raise ArgumentError(f"{option}={axes} must be one axis, or be nested like {of}, {sketch}") from None
    found = {
        k: axis for axis, branch in zip(entries, branches, strict=True) for k in trees.flatten(branch)[0]
    }
    return [found[k] for k in range(structure.num_leaves)]


def _checked_axis(axis: int, rank: int, option: str, name: str) -> int:
    if not -rank <= axis < rank:
        raise AxisError(
            f"{option} asks for axis {axis} of {name}, which has {rank} axes. Use None for no axis"
        )
    return axis % rank


def _name(path: tuple[Any, ...]) -> str:
    _, argument, *inside = path
    return f"argument {argument!r}" + "".join(f"[{entry!r}]" for entry in inside)


def _batch_size(sizes: dict[str, int], axis_size: int | None) -> int:
    sizes = sizes if axis_size is None else {**sizes, "axis_size": as_size(axis_size)}
    if not sizes:
        raise ArgumentError(
            "vmap has nothing to map over. Give an argument an axis in in_axes, or pass axis_size"
        )
    if not all(agree(n, next(iter(sizes.values()))) for n in sizes.values()):
        listed = ", ".join(f"{size} for {name}" for name, size in sizes.items())
        raise ShapeError(
            f"vmap needs one batch size, but the mapped axes have sizes {listed}. Use None in in_axes for an "
            "argument that the whole batch shares"
        )
    return next(iter(sizes.values()))


def _is_c_contiguous(array: Any) -> bool:
    if not is_traced(array):
        return bool(array.flags.c_contiguous)
    return not array._path and axis_order(array) == tuple(range(array.ndim))


def _write_back(target: Any, value: Any, leaves: list[Any]) -> None:
    np.copyto(target, value)
    if sum(is_traced(x) and x._storage is target._storage for x in leaves) > 1:
        raise UnsupportedError(
            "a function under vmap writes to an argument that shares memory with another. Pass a .copy()"
        )


def vmap(
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    in_axes: Any,
    out_axes: Any,
    axis_size: int | None,
) -> Any:
    with operation():
        leaves, structure = trees.flatten((args, kwargs))
        wanted = _axis_of_each_leaf(in_axes, args, "in_axes", "the positional arguments")
        wanted += [0] * (len(leaves) - len(wanted))
        axes, batches, sizes = {}, [], {}
        for k, (leaf, axis, path) in enumerate(zip(leaves, wanted, structure.paths(), strict=True)):
            if leaf is not None and axis is not None:
                leaves[k] = whole(leaf)
                node = as_node(leaves[k])
                axes[k] = _checked_axis(axis, node.ndim, "in_axes", _name(path))
                batches.append(moved(node, axes[k], 0))
                sizes[_name(path)] = node.shape[axes[k]]
        size = _batch_size(sizes, axis_size)
        leaf_types = [
            LeafType(x.dtype, x.shape[1:], Form.ARRAY if x.ndim > 1 else Form.SCALAR) for x in batches
        ]

    def call(members: list[Any]) -> Any:
        for member, (k, axis) in zip(members, axes.items(), strict=True):
            member._storage.is_dense = not axis and _is_c_contiguous(leaves[k])
        replaced = dict(zip(axes, members, strict=True))
        positional, named = structure.unflatten(replaced.get(k, x) for k, x in enumerate(leaves))
        return function(*positional, **named)

    staged = Staged(
        call, leaf_types, [x for k, x in enumerate(leaves) if k not in axes], differentiates=False
    )
    with operation():
        if staged.written:
            raise UnsupportedError(
                "a function under vmap writes to an argument that the whole batch shares. Write to a .copy() "
                "and return it, or map over that argument too"
            )
        operands = [*(Lanes(x, True) for x in batches), *(Lanes(x, False) for x in staged.others)]
        operands += [Lanes(build.iota((size,), 0), True)] if staged.takes_member else []
        if staged.has_callbacks:
            outputs = in_turn(staged.graph, operands, size, len(batches) + len(staged.others) - 1)
        else:
            outputs = vectorize(staged.graph, operands, size)
        result = staged.result
        staged.finish([x.node for x in outputs])
        for position, final in zip(staged.rewritten, outputs[len(result.leaf_types) :], strict=False):
            k = list(axes)[position]
            _write_back(leaves[k], wrap(moved(final.spread(size), 0, axes[k])), leaves)
        wanted = _axis_of_each_leaf(
            out_axes, result.tree([0] * len(result.leaf_types)), "out_axes", "the result"
        )
        wanted = [axis for axis, is_none in zip(wanted, result.structure[1], strict=True) if not is_none]
        return result.tree(
            [_stacked(*entry, size) for entry in zip(outputs, result.leaf_types, wanted, strict=False)]
        )


def _stacked(value: Lanes, leaf_type: LeafType, axis: int | None, size: int) -> Any:
    if axis is not None:
        return wrap(
            moved(
                value.spread(size), 0, _checked_axis(axis, len(leaf_type.shape) + 1, "out_axes", "a result")
            )
        )
    if value.is_batched:
        raise ArgumentError(
            "out_axes is None for a result that depends on a mapped argument. Give it an axis"
        )
    return wrap(value.node, leaf_type.form)
