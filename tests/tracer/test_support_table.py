import runpy
from pathlib import Path

from fusecl.tracer.dispatch import IMPLEMENTATIONS

GENERATOR = runpy.run_path(str(Path(__file__).with_name("support_table.py")))


def test_the_page_is_current():
    assert GENERATOR["PAGE"].read_text() == GENERATOR["page"](), "run python tests/tracer/support_table.py"


def test_the_page_lists_every_function():
    page = GENERATOR["page"]()
    names = {target[1] if isinstance(target, tuple) else target.__name__ for target in IMPLEMENTATIONS}
    assert [name for name in names if f"{name}`" not in page and not name.startswith("__")] == []
