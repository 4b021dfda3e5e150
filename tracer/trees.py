"""Nested arguments and results: tuples, lists, dicts, named tuples and dataclasses."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any

import optree

Structure = optree.PyTreeSpec
_NAMESPACE = "fusecl"

# A function may iterate over a dict, so the order of its keys is part of its structure.
_keep_dict_order = optree.dict_insertion_ordered(True, namespace=_NAMESPACE)
_keep_dict_order.__enter__()


@functools.cache
def _registers_as_container(cls: type) -> bool:
    if not dataclasses.is_dataclass(cls):
        return False
    fields = [field.name for field in dataclasses.fields(cls)]

    def parts(instance: Any) -> tuple[list[Any], tuple[str, ...], tuple[str, ...]]:
        # With the attributes that are no fields, such as those that __post_init__ derives.
        names = tuple(dict.fromkeys([*fields, *getattr(instance, "__dict__", ())]))
        return [getattr(instance, name) for name in names], names, names

    def rebuild(names: Any, values: Iterable[Any]) -> Any:
        # Not through __init__, which would run __post_init__ a second time.
        instance = object.__new__(cls)
        for name, value in zip(names, values, strict=True):
            object.__setattr__(instance, name, value)
        return instance

    optree.register_pytree_node(
        cls,  # type: ignore[arg-type]
        parts,
        rebuild,
        path_entry_type=optree.GetAttrEntry,
        namespace=_NAMESPACE,
    )
    return True


def flatten(tree: Any) -> tuple[list[Any], Structure]:
    """The leaves, None among them, and what puts them together again: `structure.unflatten(leaves)`."""
    while True:
        leaves, structure = optree.tree_flatten(tree, none_is_leaf=True, namespace=_NAMESPACE)
        if not any(map(_registers_as_container, map(type, leaves))):
            return leaves, structure


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    leaves, structure = flatten(tree)
    return structure.unflatten(map(function, leaves))
