"""What is public is exactly what the docs say."""

import inspect
import re
from pathlib import Path

import fusecl

DOCS = Path(__file__).parents[2] / "docs"


def test_all_is_the_documented_surface():
    section = (DOCS / "api.md").read_text().partition("## What is public")[2]
    rows = [line.split("|")[1] for line in section.splitlines() if line.startswith("| `")]
    assert sorted(re.findall(r"`(\w+)`", "".join(rows))) == sorted(fusecl.__all__)


def test_nothing_else_is_in_the_namespace_but_its_own_modules():
    others = {name: x for name, x in vars(fusecl).items() if name[0] != "_" and name not in fusecl.__all__}
    assert all(inspect.ismodule(x) and x.__name__ == f"fusecl.{name}" for name, x in others.items())
    assert all(getattr(fusecl, name).__doc__ for name in fusecl.__all__)


def test_every_error_is_a_fusecl_error_and_a_built_in_one():
    for error in (getattr(fusecl, name) for name in fusecl.__all__ if re.fullmatch(r"\w+Error", name)):
        assert issubclass(error, fusecl.Error)
        assert issubclass(error, (ValueError, TypeError, IndexError, RuntimeError))
