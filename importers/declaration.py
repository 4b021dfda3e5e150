"""How an operator of either format is declared, and called."""

import inspect
from collections.abc import Callable, Collection, Container, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from fusecl.importers.arrays import Tensor, widened
from fusecl.importers.errors import ModelError
from fusecl.importers.narrow import Narrow, carried
from fusecl.importers.shape_tensors import listed_values, simplified
from fusecl.ir.errors import TracedValueError, UnsupportedError
from fusecl.ir.sizes import is_size
from fusecl.tracer.arrays.array import is_traced


def static_value(x: Tensor, what: str) -> Any:
    """`x` as Python numbers. The trace then holds only for the present values of the sizes among them."""

    def plain(value: Any) -> Any:
        if type(value) is list:
            return list(map(plain, value))
        return int(value) if is_size(value) else value.tolist() if is_traced(value) else value

    try:
        return plain(listed_values(x))
    except TracedValueError:
        raise UnsupportedError(
            f"{what} depends on the data, but must be known when compiling. If it comes from an argument, "
            "make that argument static"
        ) from None


@dataclass(frozen=True)
class Limits:
    """The options of an operator that are not implemented. Its function needs no parameters for them."""

    attributes: Mapping[str, Container[Any]] = field(default_factory=dict)
    """Each with the only values that it may have."""
    inputs: Mapping[int, str] = field(default_factory=dict)
    outputs: Mapping[int, str] = field(default_factory=dict)
    """Their names, by position."""


NO_LIMITS = Limits()


@dataclass(frozen=True)
class Operator:
    function: Callable[..., Any]
    """Takes operands by position and attributes by name. Several results are a tuple."""
    static: Collection[str] = ()
    """The operands that decide a shape. They arrive as Python numbers and lists, like attributes."""
    unread: Collection[str] = ()
    """The operands of which only the shape or the dtype matters."""
    widen: bool = False
    """Whether float16 operands arrive as float32."""
    sizes: Collection[str] = ()
    """As `static`, but a number may also be a run-time size, or a traced scalar if the data decide it."""
    narrow: Collection[str] = ()
    """The operands that may arrive as a `Narrow`. The others arrive as its values."""
    limits: Limits = NO_LIMITS
    attribute_names: Collection[str] | None = None
    """All that it takes. By default the function's signature tells."""

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    def unknown_attributes(self, attributes: Collection[str]) -> list[str]:
        if self.attribute_names is not None:
            return [name for name in attributes if name not in self.attribute_names]
        parameters = self.signature.parameters
        # `**options` are handed on to a function that names each of them.
        is_open = any(x.kind is inspect.Parameter.VAR_KEYWORD for x in parameters.values())
        known = {*parameters, *self.limits.attributes}
        return [] if is_open else [name for name in attributes if name not in known]

    def lacks(
        self, inputs: Sequence[str], outputs: Sequence[str], attributes: Mapping[str, Any]
    ) -> list[str]:
        """What a node asks for, and is not implemented."""
        limits = self.limits
        limited = ((name, x) for name, x in attributes.items() if name in limits.attributes)
        return [
            *(f"the attribute {name!r}" for name in self.unknown_attributes(attributes)),
            *(f"{name}={x!r}" for name, x in limited if x not in limits.attributes[name]),
            *(f"the input {limits.inputs[k]}" for k, x in enumerate(inputs) if x and k in limits.inputs),
            *(f"the output {limits.outputs[k]}" for k, x in enumerate(outputs) if x and k in limits.outputs),
        ]

    def receives(self, attribute: str) -> bool:
        return attribute in self.signature.parameters or attribute not in self.limits.attributes

    def with_output_count(self, attributes: Mapping[str, Any], count: int) -> dict[str, Any]:
        return {**attributes, **({"outputs": count} if "outputs" in self.signature.parameters else {})}

    def check_call(self, inputs: Sequence[str], attributes: Mapping[str, Any]) -> None:
        try:
            self.signature.bind(*inputs, **attributes)
        except TypeError as error:
            raise ModelError(f"its inputs and attributes do not fit the operator: {error}") from None

    def static_and_unread(self, inputs: Sequence[str]) -> tuple[frozenset[str], frozenset[str]]:
        """Among a node's inputs."""
        named = dict(zip(self.signature.parameters, inputs, strict=False))
        groups = [*self.static, *self.sizes], self.unread
        static, unread = ([named[x] for x in names if x in named] for names in groups)
        return frozenset(static), frozenset(x for x in unread if inputs.count(x) == 1)

    def __call__(self, operands: Sequence[Tensor], attributes: Mapping[str, Any]) -> tuple[Tensor, ...]:
        kept = [name in self.narrow for name in self.signature.parameters]
        operands = [x if any(kept[k : k + 1]) else carried(x) for k, x in enumerate(operands)]
        arguments = [widened(x) if self.widen and x is not None else x for x in operands]
        for k, (name, x) in enumerate(zip(self.signature.parameters, operands, strict=False)):
            if name in self.static and x is not None:
                arguments[k] = static_value(x, f"its operand `{name}`")
            elif name in self.sizes and x is not None:
                arguments[k] = listed_values(x)
        results = self.function(*arguments, **attributes)
        # `[...]` turns a NumPy scalar into an array. A list is a sequence, and None an empty optional value.
        return tuple(
            x if x is None or isinstance(x, list | Narrow) else simplified(x if x.ndim else x[...])
            for x in (results if type(results) is tuple else [results])
        )


def in_opset(versions: Mapping[int, Operator], opset: int) -> Operator | None:
    """`versions` has each implementation by the first opset that it is for."""
    return versions.get(max((since for since in versions if since <= opset), default=0))
