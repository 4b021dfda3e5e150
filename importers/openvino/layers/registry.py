"""The table of layers.

A function has OpenVINO's operands, attribute names and defaults. If only some values of an attribute are
implemented, its annotation says which: a `Literal` lists them, and an `Annotated` tests them. A file is held
to those when it is loaded. Results are cast to the types of their ports, so a function may ignore an
attribute that only names such a type.
"""

import inspect
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from fusecl.importers.declaration import Limits, Operator, in_opset
from fusecl.importers.operators.registry import OPERATORS

Function = TypeVar("Function", bound=Callable[..., Any])

IndexType = Literal["i32", "i64"]
Broadcasting = Literal["numpy", "none"]


LAYERS: dict[str, dict[int, Operator]] = defaultdict(dict)
"""By type, and by the first opset that the implementation is for."""


@dataclass(frozen=True)
class _Annotation:
    """As the set of the values that it allows."""

    hint: Any

    def __contains__(self, value: object) -> bool:
        if get_origin(self.hint) is Literal:
            return value in get_args(self.hint)
        return get_origin(self.hint) is not Annotated or bool(get_args(self.hint)[1](value))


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

    def register(function: Function) -> Function:
        attributes = {
            name: _Annotation(parameter.annotation)
            for taker in filter(None, [options, function])
            for name, parameter in inspect.signature(taker).parameters.items()
            if parameter.kind is inspect.Parameter.KEYWORD_ONLY
        }
        limits = Limits(attributes, lacking or {})
        for kind in kinds:
            LAYERS[kind][since] = Operator(
                function, static, unread, widen, sizes, limits=limits, attribute_names=attributes
            )
        return function

    return register


def find(kind: str, version: str) -> Operator | None:
    opset = re.fullmatch(r"opset(\d{1,4})", version)
    return in_opset(LAYERS.get(kind, {}), int(opset[1])) if opset else None


def shared(name: str) -> Callable[..., Any]:
    """The newest function of a shared operator, for those that have no name in Python."""
    versions = OPERATORS[name]
    return versions[max(versions)].function
