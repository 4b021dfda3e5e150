"""Runs the Python blocks of the README and of each page of the docs, a page at a time."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"(\s*)(?:```|~~~)\s*(.*)")
NOT_PYTHON = {"sh", "text", "c", "toml", "json"}


def python_of(page):
    """The page with everything but its Python blanked, so that line numbers stay. An unknown fence fails."""
    lines, language, indent = [], None, ""
    for number, line in enumerate(page.read_text(encoding="utf-8").splitlines(), 1):
        fence = FENCE.fullmatch(line)
        lines.append(line.removeprefix(indent) if language == "python" and not fence else "")
        if fence and language is None:
            indent, language = fence.groups()
            assert language in {"python", "", *NOT_PYTHON}, f"{page.name}:{number}: is {language!r} Python?"
        elif fence:
            language = None
        elif language == "":
            assert not re.match(r"\s*(import|from) (fusecl|numpy)", line), (
                f"{page.name}:{number}: unmarked Python"
            )
    assert language is None, f"{page.name} ends inside a block"
    return "\n".join(lines)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_python_on_a_page_runs(page, tmp_path, monkeypatch):
    script = tmp_path / f"{page.stem}.py"
    script.write_text(python_of(page), encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script), run_name="__main__")


def test_blocks_are_found_wherever_they_stand(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\na = 1\n```\n```sh\nls\n```\n- item\n  ```python\n  b = 2\n  ```\n")
    assert python_of(page).split("\n") == ["", "a = 1", *[""] * 6, "b = 2", ""]
    for unclear in ("```py\na = 1\n```\n", "```\nimport fusecl\n```\n", "```python\na = 1\n"):
        page.write_text(unclear)
        with pytest.raises(AssertionError, match=r"page\.md"):
            python_of(page)
