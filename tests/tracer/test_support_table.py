import runpy
from pathlib import Path

from fusecl.tracer.dispatch import IMPLEMENTATIONS

GENERATOR = runpy.run_path(str(Path(__file__).with_name("support_table.py")))


def test_the_page_is_current():
    assert GENERATOR["PAGE"].read_text() == GENERATOR["page"](), "run python tests/tracer/support_table.py"


def test_the_page_of_scipy_is_current():
    current = GENERATOR["scipy_page"]()
    assert GENERATOR["SCIPY_PAGE"].read_text() == current, "run python tests/tracer/support_table.py"


def test_the_page_lists_every_function():
    page = GENERATOR["page"]()
    targets = [x for x in IMPLEMENTATIONS if not isinstance(x, str)]
    names = {target[1] if isinstance(target, tuple) else target.__name__ for target in targets}
    assert [name for name in names if f"{name}`" not in page and not name.startswith("__")] == []
