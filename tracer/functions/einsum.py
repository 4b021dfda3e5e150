"""`np.einsum` as a sequence of matrix products, in a cheap order whatever `optimize` says."""

import math
import string
from typing import Any, NamedTuple

import numpy as np

from fusecl.ir import build
from fusecl.ir.errors import ArgumentError, ShapeError
from fusecl.ir.graph import Node
from fusecl.ir.region import Region
from fusecl.ir.sizes import agree, is_one, typical
from fusecl.tracer.arrays.array import as_node, view_of, wrap
from fusecl.tracer.arrays.constants import checked_dtype
from fusecl.tracer.dispatch import implements
from fusecl.tracer.functions.common import (
    Array,
    array_of,
    check_cast,
    choice,
    deliver,
    target_of,
)
from fusecl.tracer.functions.products import multiply_matrices

_LETTERS = string.ascii_uppercase + string.ascii_lowercase


class Term(NamedTuple):
    node: Node
    labels: list[str]


def _as_subscripts(arguments: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
    if isinstance(arguments[0], str):
        return arguments[0].replace(" ", ""), arguments[1:]

    def spelled(labels: Any) -> str:
        if not all(k is ... or 0 <= k < len(_LETTERS) for k in labels):
            raise ArgumentError(f"the subscripts of np.einsum must be in range({len(_LETTERS)})")
        return "".join("..." if k is ... else _LETTERS[k] for k in labels)

    output = f"->{spelled(arguments[-1])}" if len(arguments) % 2 else ""
    return ",".join(map(spelled, arguments[1::2])) + output, arguments[:-1:2]


def _labels(subscripts: str, operands: list[Array]) -> tuple[list[list[str]], list[str]]:
    """One label for each axis of the operands and of the result. Axes under an ellipsis are numbered."""

    def expanded(term: str, ndim: int) -> list[str]:
        head, dots, tail = term.partition("...")
        return [*head, *map(str, range(len(head + tail) - ndim if dots else 0, 0)), *tail]

    left, arrow, right = subscripts.partition("->")
    inputs = [expanded(term, a.ndim) for term, a in zip(left.split(","), operands, strict=True)]
    if not arrow:
        right = "..." + "".join(letter for letter in _LETTERS if left.count(letter) == 1)
    unnamed = {label for labels in inputs for label in labels if label not in _LETTERS}
    return inputs, expanded(right, len(right.replace("...", "")) + len(unnamed))


def _region(shape: tuple[int, ...], labels: list[str], wanted: list[str]) -> Region:
    """The axes in the order `wanted`. A repeated label is a diagonal, and a missing one a new axis."""
    extents = dict(zip(labels, shape, strict=True))
    steps = tuple(tuple(int(label == own) for own in labels) for label in wanted)
    return Region(tuple(extents.get(label, 1) for label in wanted), (0,) * len(shape), steps)


def _arranged(term: Term, wanted: list[str]) -> Node:
    return build.view(term.node, _region(term.node.shape, term.labels, wanted))


def _summed(term: Term, needed: set[str]) -> Term:
    axes = tuple(k for k, label in enumerate(term.labels) if label not in needed)
    node = as_node(np.sum(wrap(term.node), axes, term.node.dtype))
    return Term(node, [label for label in term.labels if label in needed])


def _contracted(a: Term, b: Term, needed: set[str], sizes: dict[str, int]) -> Term:
    a, b = _summed(a, needed | set(b.labels)), _summed(b, needed | set(a.labels))
    batch = [label for label in a.labels if label in b.labels and label in needed]
    inner = [label for label in a.labels if label not in needed]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    labels = batch + rows + columns
    if not inner or not rows + columns:
        left: Array = wrap(_arranged(a, labels + inner))
        product = left * wrap(_arranged(b, labels + inner))
        return _summed(Term(as_node(product), labels + inner), needed)

    def matrices(term: Term, down: list[str], across: list[str]) -> Node:
        groups = [*([label] for label in batch), down, across]
        shape = tuple(math.prod(sizes[label] for label in group) for group in groups)
        return build.reshape(_arranged(term, batch + down + across), shape)

    result = multiply_matrices(matrices(a, rows, inner), matrices(b, inner, columns))
    return Term(build.reshape(result, tuple(sizes[label] for label in labels)), labels)


def _order(terms: list[Term], output: list[str], sizes: dict[str, int]) -> list[tuple[int, ...]]:
    """Which terms to take out at each step. Their product goes to the end of the list."""
    if len(terms) <= 2:
        return [tuple(range(len(terms)))]
    numbers = {label: k for k, label in enumerate(sizes)}
    arguments: list[Any] = []
    for term in terms:
        arguments += [
            np.broadcast_to(0, [*map(typical, term.node.shape)]),
            [numbers[label] for label in term.labels],
        ]
    search = ("optimal" if len(terms) <= 5 else "greedy", 2**62)
    kept = [numbers[label] for label in output if not is_one(sizes[label])]
    return np.einsum_path(*arguments, kept, optimize=search)[0][1:]


@implements(np.einsum)
def einsum(
    *operands: Any,
    out: Any = None,
    dtype: Any = None,
    order: str = "K",
    casting: Any = "safe",
    optimize: Any = False,
) -> Array:
    choice("order", order, "KACF")
    subscripts, values = _as_subscripts(operands)
    arrays = list(map(array_of, values))
    np.einsum(subscripts, *(np.broadcast_to(0, (1,) * a.ndim) for a in arrays))
    inputs, output = _labels(subscripts, arrays)
    sizes: dict[str, int] = {}
    for a, labels in zip(arrays, inputs, strict=True):
        own: dict[str, int] = {}
        for label, n in zip(labels, a.shape, strict=True):
            known = sizes.get(label, 1)
            fits = is_one(n) or is_one(known) or agree(n, known) or n == 1 or known == 1
            if not (fits and agree(own.setdefault(label, n), n)):
                shapes = " ".join(str(x.shape) for x in arrays)
                raise ShapeError(f"shapes {shapes} disagree about the axis {label!r} of {subscripts!r}")
            sizes[label] = sizes.get(label, 1) if is_one(n) else n
    if len(arrays) == 1 and set(inputs[0]) == set(output) and output and out is None:
        return view_of(arrays[0], _region(arrays[0].shape, inputs[0], output))
    typed = arrays if out is None else [*arrays, target_of(out)]
    dtype = np.result_type(*(a.dtype for a in typed)) if dtype is None else checked_dtype(dtype)
    terms = []
    for a, labels in zip(arrays, inputs, strict=True):
        check_cast(a.dtype, dtype, casting)
        # An axis of one element broadcasts, so the term is better off without it.
        distinct = list(
            dict.fromkeys(label for label, n in zip(labels, a.shape, strict=True) if not is_one(n))
        )
        terms.append(Term(_arranged(Term(as_node(a, dtype), labels), distinct), distinct))
    for step in _order(terms, output, sizes):
        result, *others = [terms.pop(position) for position in sorted(step, reverse=True)][::-1]
        while others:
            other = others.pop()
            result = _contracted(result, other, set(output).union(*(t.labels for t in terms + others)), sizes)
        terms.append(result)
    return deliver(_arranged(_summed(terms[0], set(output)), output), out, casting)
