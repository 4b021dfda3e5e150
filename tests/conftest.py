"""Options that let the device that is here stand in for others."""

import gc
import os
import runpy
import sys
from pathlib import Path

import pytest

# Else each child process would compile all of fusecl's source again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
OLD_PYOPENCL = Path(__file__).parent / "old_pyopencl"
# fusecl is imported before pytest has parsed the options.
if "--no-svm" in sys.argv:
    runpy.run_path(OLD_PYOPENCL / "sitecustomize.py")
    os.environ["PYTHONPATH"] = os.pathsep.join([str(OLD_PYOPENCL), *filter(None, [os.getenv("PYTHONPATH")])])
    sys.path.insert(0, str(OLD_PYOPENCL))

import interpreted  # noqa: E402
import pyopencl as cl  # noqa: E402
from targets import TARGETS  # noqa: E402

import fusecl  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--schedules", choices=TARGETS, help="generate kernels for this kind of device")
    parser.addoption("--no-svm", action="store_true", help="use pyopencl as it is built for OpenCL 1.2")
    parser.addoption("--dynamic", action="store_true", help="make lengths run-time sizes from the first call")


def pytest_configure(config):
    if config.getoption("--dynamic"):
        fusecl.compile.__kwdefaults__["dynamic"] = interpreted.is_dynamic = True
    if config.getoption("--no-svm") and hasattr(cl, "SVM"):
        raise pytest.UsageError("--no-svm must be on the command line")
    # Else a kernel that does not build would pass its test.
    config.addinivalue_line("filterwarnings", "error:.* runs on simpler kernels")


def pytest_collection_finish():
    """Else the collector goes through all the libraries' objects again and again."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _device(request, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUSECL_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        if schedules := request.config.getoption("--schedules"):
            patch.setattr(fusecl.default_device(), "_target", TARGETS[schedules])
        yield
