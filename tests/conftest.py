"""`--schedules` runs the kernels meant for another kind of device on the one that is here."""

import pytest
from targets import TARGETS

import fusecl


def pytest_addoption(parser):
    parser.addoption("--schedules", choices=TARGETS, help="generate kernels for this kind of device")


@pytest.fixture(scope="session", autouse=True)
def _device(request, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUSECL_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        if schedules := request.config.getoption("--schedules"):
            patch.setattr(fusecl.default_device(), "_target", TARGETS[schedules])
        yield
