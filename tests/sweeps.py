"""Lists of cases of which plain `pytest` runs only some."""

import pytest


def heavy(*cases):
    return [pytest.param(case, marks=pytest.mark.heavy) for case in cases]
