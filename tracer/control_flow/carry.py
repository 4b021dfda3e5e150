"""The values that a loop carries or a branch returns, and the rule that their types do not change."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fusecl.ir import build
from fusecl.ir.errors import DTypeError, ShapeError
from fusecl.ir.graph import DType, Node
from fusecl.ir.region import Region, Shape
from fusecl.ir.sizes import is_counted, is_size, shapes_agree
from fusecl.tracer import trees
from fusecl.tracer.arrays.array import Form, as_node, is_traced, is_weak, wrap
from fusecl.tracer.arrays.constants import checked_dtype
from fusecl.tracer.arrays.padded import whole
from fusecl.tracer.trace import current_trace


class LeafType(NamedTuple):
    """The type of one value."""

    dtype: DType
    shape: Shape
    form: Form

    @staticmethod
    def of(value: Any) -> "LeafType":
        if is_size(value):
            return LeafType(np.dtype(np.int64), (), Form.WEAK)
        if is_traced(value):
            return LeafType(value.dtype, value.shape, value._form)
        array = np.asarray(value)
        form = Form.WEAK if is_weak(value) else Form.SCALAR if isinstance(value, np.generic) else Form.ARRAY
        return LeafType(checked_dtype(array.dtype), array.shape, form)

    def agrees_with(self, other: "LeafType") -> bool:
        return (self.dtype, self.form) == (other.dtype, other.form) and shapes_agree(self.shape, other.shape)

    def promoter(self) -> Any:
        return self.dtype.type(0).item() if self.form is Form.WEAK else self.dtype

    def joined(self, other: "LeafType", what: str) -> "LeafType":
        """The type that holds both. Only a Python number yields."""
        if self.agrees_with(other):
            return self
        if not shapes_agree(self.shape, other.shape):
            raise ShapeError(f"{what} must agree in shape, but have {self.shape} and {other.shape}")
        dtype = np.result_type(self.promoter(), other.promoter())
        if any(leaf_type.form is not Form.WEAK and leaf_type.dtype != dtype for leaf_type in (self, other)):
            raise DTypeError(
                f"{what} must agree in dtype, but have {self.dtype} and {other.dtype}. Use astype on one"
            )
        return LeafType(dtype, self.shape, other.form if self.form is Form.WEAK else self.form)

    def node(self, value: Any) -> Node:
        """A count that the call checks to agree with this type's is written as that one."""
        node = as_node(value, self.dtype)
        if any(map(is_counted, (*self.shape, *getattr(value, "shape", ())))):
            return build.view(node, Region.box([0] * len(self.shape), self.shape))
        return node

    def concrete(self, value: Any) -> Any:
        """A copy of `value` that has this type."""
        array = np.array(value, self.dtype, order="C")
        return array if self.form is Form.ARRAY else array.item() if self.form is Form.WEAK else array[()]


def subscripts(path: Sequence[Any]) -> str:
    return "".join(f"[{entry!r}]" for entry in path)


class Values(NamedTuple):
    """A tree of arrays and numbers. None stands for nothing."""

    leaves: list[Any]
    leaf_types: list[LeafType]
    structure: tuple[trees.Structure, tuple[bool, ...]]

    @staticmethod
    def of(tree: Any) -> "Values":
        (leaves, structure), trace = trees.flatten(tree), current_trace()
        present = [whole(trace.lift(leaf) if trace else leaf) for leaf in leaves if leaf is not None]
        return Values(present, list(map(LeafType.of, present)), (structure, tuple(x is None for x in leaves)))

    def joined(self, other: "Values", what: str) -> "Values":
        """These values, with the types that also hold `other`."""
        if self.structure != other.structure:
            sketches = [x.tree(["*"] * len(x.leaves)) for x in (self, other)]
            raise DTypeError(f"{what} must be nested alike, but are {sketches[0]} and {sketches[1]}")
        return self._replace(
            leaf_types=[a.joined(b, what) for a, b in zip(self.leaf_types, other.leaf_types, strict=True)]
        )

    def paths(self) -> list[tuple[Any, ...]]:
        structure, absent = self.structure
        return [path for path, is_none in zip(structure.paths(), absent, strict=True) if not is_none]

    def names(self, whole: str) -> list[str]:
        """Each leaf's, as in `state[0]`."""
        return [whole + subscripts(path) for path in self.paths()]

    def tree(self, leaves: list[Any]) -> Any:
        remaining, (structure, absent) = iter(leaves), self.structure
        return structure.unflatten([None if is_none else next(remaining) for is_none in absent])

    def nodes(self) -> list[Node]:
        return [leaf_type.node(leaf) for leaf, leaf_type in zip(self.leaves, self.leaf_types, strict=True)]

    def traced(self, nodes: list[Node]) -> Any:
        """The tree with new arrays of these values."""
        return self.tree(
            [wrap(node, leaf_type.form) for node, leaf_type in zip(nodes, self.leaf_types, strict=False)]
        )
