"""Writes the tables of docs/numpy-support.md and docs/scipy.md: `python tests/tracer/support_table.py`."""

import inspect
import textwrap
from collections import defaultdict
from pathlib import Path

import numpy as np

from fusecl.tracer.arrays.array import TracedArray
from fusecl.tracer.dispatch import IMPLEMENTATIONS, LIMITS, name_of
from fusecl.tracer.functions.ufunc_calls import ELEMENTWISE
from fusecl.tracer.random.stream import METHODS

PAGE = Path(__file__).parents[2] / "docs" / "numpy-support.md"
SCIPY_PAGE = PAGE.with_name("scipy.md")
SCIPY_TABLES = "## Functions\n"
"""What stands before this heading is written by hand."""
TOPICS = {
    "Making arrays": ["conversion", "creation", "array"],
    "Views": ["views"],
    "Joining, repeating and padding": ["joining", "padding"],
    "Choosing and indexing": ["selection", "taking"],
    "Element by element": ["pointwise"],
    "Reductions and statistics": ["reductions", "moments", "quantiles", "histograms"],
    "Differences and convolution": ["calculus"],
    "Sorting and searching": ["sorting", "sets"],
    "Products and linear algebra": ["products", "einsum", "matrices", "solvers"],
    "Fourier transforms": ["fourier", "tapers"],
}
INTRODUCTION = """\
# NumPy support

`python tests/tracer/support_table.py` writes this page from the code.

These functions take traced arrays. Any other function, and any argument that is not listed, raises an error
that names the line. On values that do not depend on the compiled function's arguments, all of NumPy works: it
runs once, while tracing. [Differences from NumPy](differences.md) has the limits. In the tables, `...` stands
for the function's further keywords.

The dtypes are bool, all integers, float16/32/64 and complex64/128, with NumPy 2's promotion."""


def listed(names):
    return ", ".join(f"`{name}`" for name in sorted(names))


def paragraph(text):
    return textwrap.fill(text, 110, break_on_hyphens=False)


def table(headings, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *sorted(rows)))


def options_of(implementation):
    parameters = inspect.signature(implementation).parameters.values()
    options = [x.name for x in parameters if x.default is not x.empty]
    options += ["..."] * any(x.kind is x.VAR_KEYWORD for x in parameters)
    return ", ".join(f"`{name}`" for name in options)


def functions_in(modules):
    by_options = defaultdict(list)
    for target, implementation in IMPLEMENTATIONS.items():
        module = getattr(implementation, "func", implementation).__module__.rpartition(".")[2]
        if module in modules and not isinstance(target, np.ufunc | str):
            by_options[options_of(implementation)].append(name_of(target).removeprefix("np."))
    return table(["function", "optional arguments"], [(listed(x), y) for y, x in by_options.items()])


def ufuncs():
    def having(method):
        return [x.__name__ for x in ELEMENTWISE if (x, method) in IMPLEMENTATIONS]

    others = {x.__name__ for x in ELEMENTWISE} - set(having("reduce"))
    return [
        "Each takes `out`, `where`, `dtype`, `casting`, `order` and `signature`. Those with one result\n"
        "have `at`, and those with two operands have `outer`.",
        paragraph(f"With `reduce`, `accumulate` and `reduceat`: {listed(having('reduce'))}."),
        paragraph(f"Without: {listed(others)}."),
        "`matmul` and `vecdot`, and since NumPy 2.2 `matvec` and `vecmat`, take `out`, `dtype`, `casting`.",
    ]


def page():
    parts = [INTRODUCTION, "## Ufuncs", *ufuncs(), "## Array methods and attributes"]
    parts.append(paragraph(f"All operators, and {listed(x for x in dir(TracedArray) if _is_usable(x))}."))
    for topic, modules in TOPICS.items():
        parts += [f"## {topic}", functions_in(modules)]
    methods = (name for name in METHODS if not name.startswith("legacy_"))
    parts += [
        "## Random numbers",
        paragraph(f"These methods of a generator [draw on the device](random.md): {listed(methods)}."),
        "## Scratch arrays",
        paragraph(
            "Any array that the function makes, by NumPy or by another library, can be filled with traced "
            "values. `np.array`, `np.r_` and `np.c_` join traced values."
        ),
    ]
    return "\n\n".join(parts) + "\n"


def scipy_page():
    modules = defaultdict(lambda: defaultdict(list))
    for name in (x for x in IMPLEMENTATIONS if isinstance(x, str)):
        _, module, function = name.split(".", 2)
        modules[module][options_of(IMPLEMENTATIONS[name]), LIMITS[name]].append(function)
    parts = [SCIPY_TABLES + "\n`python tests/tracer/support_table.py` writes these tables from the code."]
    for module, groups in sorted(modules.items()):
        rows = [(listed(names), *columns) for columns, names in groups.items()]
        parts += [f"### scipy.{module}", table(["function", "optional arguments", "limits"], rows)]
    return SCIPY_PAGE.read_text().partition(SCIPY_TABLES)[0] + "\n\n".join(parts) + "\n"


def _is_usable(attribute):
    return not attribute.startswith("_") and getattr(TracedArray, attribute) is not TracedArray.tolist


if __name__ == "__main__":
    PAGE.write_text(page())
    SCIPY_PAGE.write_text(scipy_page())
