"""Fills the Mako templates, and lays their text out."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import resources
from typing import Any, Literal

from fusecl.codegen.kernel_ir.statements import Statement
from fusecl.ir.index import ZERO, Expr, Index, Var, unflatten

_FOLDERS = (
    "c",
    "kernels/matmul",
    "kernels/attention",
    "kernels/sort",
    "kernels/compact",
    "kernels/fft",
    "kernels/scan",
)


@functools.cache
def _templates() -> Any:
    from mako.lookup import TemplateLookup  # It is slow to import, and a stored plan does without.

    folders = [str(resources.files("fusecl.codegen") / folder) for folder in _FOLDERS]
    return TemplateLookup(folders, filesystem_checks=False)


def _found(template: str, definition: str) -> Any:
    whole = _templates().get_template(f"{template}.mako")
    return whole if definition == "body" else whole.get_def(definition)


def render(template: str, definition: str = "body", /, **values: Any) -> str:
    return str(_found(template, definition).render(**values))


class Writer:
    """The body of one kernel. A template knows it as `code`.

    Each call declares an index in C and gives its expression, so that the two have the same name and range.
    In a template `% with code.loop(...)` is a loop of the kernel, and `% for` repeats text.
    """

    def __init__(self, index_type: str) -> None:
        self._index_type = index_type
        self._statements: list[Statement] = []
        self._open_line = ""

    def filled(self, template: str, definition: str = "body", /, **values: Any) -> list[Statement]:
        """All that was declared before, and then the template."""
        from mako.runtime import Context

        _found(template, definition).render_context(Context(self, code=self, Int=self._index_type, **values))
        return [*self._statements, self._open_line]

    def write(self, text: str) -> None:
        lines, newline, self._open_line = (self._open_line + text).rpartition("\n")
        if newline:
            self._statements.append(lines + newline)

    def insert(self, statement: Statement) -> None:
        """Before the line that is being written, which may then use what `statement` defines."""
        self._statements.append(statement)

    def index(self, name: str, value: object, extent: int, is_constant: bool = True) -> Expr:
        """The template promises that `value` is in `range(extent)` wherever the expression is used."""
        self.insert(f"{'const ' * is_constant}{self._index_type} {name} = {value};\n")
        return Var(name, extent).expr

    def named(self, name: str, position: Expr) -> Expr:
        """One variable for a sum. Its digits can then be put together again, without divisions."""
        return self.index(name, position, position.high + 1)

    def indices(self, position: Expr, **extents: int) -> Index:
        """The place of `position` in a grid, whose last axis is the fastest."""
        parts = unflatten(position, list(extents.values()))
        return tuple(self.index(name, part, extents[name]) for name, part in zip(extents, parts, strict=True))

    @contextmanager
    def loop(
        self,
        name: str,
        extent: int,
        start: object = 0,
        end: object = None,
        step: int = 1,
        unroll: int | Literal["all"] | None = None,
        condition: str | None = None,
    ) -> Iterator[Expr]:
        """A loop within `range(extent)`. It may stop sooner: at `end`, or when `condition` fails."""
        if unroll:
            self.write("#pragma unroll\n" if unroll == "all" else f"#pragma unroll {unroll}\n")
        test = f"{name} < {extent if end is None else end}" + (f" && {condition}" if condition else "")
        advance = f"{name}++" if step == 1 else f"{name} += {step}"
        self.write(f"for ({self._index_type} {name} = {start}; {test}; {advance}) {{\n")
        yield Var(name, extent).expr
        self.write("}\n")

    @contextmanager
    def rolled_loops(self, name: str, shape: Sequence[int]) -> Iterator[Index]:
        """A nest, with a loop for each axis that is longer than 1."""
        with ExitStack() as nest:
            yield tuple(
                nest.enter_context(self.loop(f"{name}{axis}", extent, unroll=1)) if extent > 1 else ZERO
                for axis, extent in enumerate(shape)
            )


def indented(source: str) -> str:
    """Indent by braces, so that templates and generated statements need not agree on a margin."""
    lines, depth = [], 0
    for line in filter(None, map(str.strip, source.splitlines())):
        lines.append("    " * (depth - line.startswith("}")) + line)
        depth += line.count("{") - line.count("}")
    return "\n".join(lines) + "\n"
