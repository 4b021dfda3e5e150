"""Nested arguments and results: tuples, lists, dicts, named tuples, dataclasses and sparse matrices."""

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


def register(cls: type, parts: Callable[[Any], Any], rebuild: Callable[[Any, Any], Any]) -> None:
    """`parts` gives an object's children, what else `rebuild` needs, and the children's names."""
    optree.register_pytree_node(
        cls, parts, rebuild, path_entry_type=optree.GetAttrEntry, namespace=_NAMESPACE
    )


def _register_dataclass(cls: type) -> bool:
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

    register(cls, parts, rebuild)
    return True


RECOGNISERS = [_register_dataclass]
"""Each is asked once about a class, and says whether it has registered it."""


@functools.cache
def _registers_as_container(cls: type) -> bool:
    return any(recognise(cls) for recognise in RECOGNISERS)


def flatten(tree: Any) -> tuple[list[Any], Structure]:
    """The leaves, None among them, and what puts them together again: `structure.unflatten(leaves)`."""
    while True:
        leaves, structure = optree.tree_flatten(tree, none_is_leaf=True, namespace=_NAMESPACE)
        if not any(map(_registers_as_container, map(type, leaves))):
            return leaves, structure


def is_leaf(value: Any) -> bool:
    return flatten(value)[1].is_leaf()


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    leaves, structure = flatten(tree)
    return structure.unflatten(map(function, leaves))
