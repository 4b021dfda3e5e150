"""How an operator of either format is declared, and called."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fusecl.importers.arrays import Tensor, widened
from fusecl.importers.errors import ModelError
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

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    def unknown_attributes(self, attributes: Collection[str]) -> list[str]:
        parameters = self.signature.parameters
        # `**options` are handed on to a function that names each of them.
        is_open = any(x.kind is inspect.Parameter.VAR_KEYWORD for x in parameters.values())
        return [] if is_open else [name for name in attributes if name not in parameters]

    def with_output_count(self, attributes: Mapping[str, Any], count: int) -> dict[str, Any]:
        return {**attributes, **({"outputs": count} if "outputs" in self.signature.parameters else {})}

    def check_call(self, inputs: Sequence[str], attributes: Mapping[str, Any]) -> None:
        try:
            self.signature.bind(*inputs, **attributes)
        except TypeError as error:
            raise ModelError(f"its inputs and attributes do not fit the operator: {error}") from None

    def among(self, inputs: Sequence[str]) -> tuple[frozenset[str], frozenset[str]]:
        """The static and the unread ones of a node's inputs."""
        named = dict(zip(self.signature.parameters, inputs, strict=False))
        groups = [*self.static, *self.sizes], self.unread
        static, unread = ([named[x] for x in names if x in named] for names in groups)
        return frozenset(static), frozenset(x for x in unread if inputs.count(x) == 1)

    def __call__(self, operands: Sequence[Tensor], attributes: Mapping[str, Any]) -> tuple[Tensor, ...]:
        arguments = [widened(x) if self.widen and x is not None else x for x in operands]
        for k, (name, x) in enumerate(zip(self.signature.parameters, operands, strict=False)):
            if name in self.static and x is not None:
                arguments[k] = static_value(x, f"its operand `{name}`")
            elif name in self.sizes and x is not None:
                arguments[k] = listed_values(x)
        results = self.function(*arguments, **attributes)
        # `[...]` turns a NumPy scalar into an array. Lists are ONNX's sequences.
        return tuple(
            x if type(x) is list else simplified(x if x.ndim else x[...])
            for x in (results if type(results) is tuple else [results])
        )
