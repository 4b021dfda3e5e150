"""The table of layers.

A function has OpenVINO's operands, attribute names and defaults. If only some values of an attribute are
implemented, its annotation says which: a `Literal` lists them, and an `Annotated` tests them. A file is held
to those when it is loaded. Results are cast to the types of their ports, so a function may ignore an
attribute that only names such a type.
"""

import inspect
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from fusecl.importers.declaration import Limits, Operator
from fusecl.importers.operators.registry import OPERATORS

Function = TypeVar("Function", bound=Callable[..., Any])

IndexType = Literal["i32", "i64"]
Broadcasting = Literal["numpy", "none"]


def _allows(annotation: Any, value: Any) -> bool:
    if get_origin(annotation) is Literal:
        return value in get_args(annotation)
    return get_origin(annotation) is not Annotated or get_args(annotation)[1](value)


@dataclass(frozen=True)
class Form:
    """A layer as it is from some opset on."""

    operator: Operator
    annotations: Mapping[str, Any]
    """Of its attributes."""

    def refusals(self, inputs: Sequence[str], attributes: Mapping[str, Any]) -> Iterator[str]:
        yield from self.operator.limits.passed_by(inputs, (), {})
        for name, value in attributes.items():
            if name not in self.annotations:
                yield f"the attribute {name!r}"
            elif not _allows(self.annotations[name], value):
                yield f"{name}={value!r}"


LAYERS: dict[str, dict[int, Form]] = defaultdict(dict)
"""By type, and by the first opset that the form is for."""


def layer(
    *kinds: str,
    since: int = 1,
    static: Collection[str] = (),
    unread: Collection[str] = (),
    widen: bool = False,
    sizes: Collection[str] = (),
    options: Callable[..., Any] | None = None,
    lacking: Mapping[int, str] | None = None,
) -> Callable[[Function], Function]:
    """`options` is the function that names the attributes which this one takes as `**options`.

    `lacking` has the names of the operands that are not implemented, by position.
    """
    limits = Limits(inputs=lacking or {})

    def register(function: Function) -> Function:
        annotations = {
            name: parameter.annotation
            for taker in filter(None, [options, function])
            for name, parameter in inspect.signature(taker).parameters.items()
            if parameter.kind is inspect.Parameter.KEYWORD_ONLY
        }
        for kind in kinds:
            LAYERS[kind][since] = Form(
                Operator(function, static, unread, widen, sizes, limits=limits), annotations
            )
        return function

    return register


def find(kind: str, version: str) -> Form | None:
    forms, opset = LAYERS.get(kind, {}), re.fullmatch(r"opset(\d{1,4})", version)
    return forms.get(max((since for since in forms if opset and since <= int(opset[1])), default=0))


def shared(name: str) -> Callable[..., Any]:
    """The newest function of a shared operator, for those that have no name in Python."""
    versions = OPERATORS[name]
    return versions[max(versions)].function
