import sys

import pytest


@pytest.fixture(scope="session")
def ov():
    """OpenVINO, which reports usage when it is imported unless its telemetry package is absent."""
    sys.modules["openvino_telemetry"] = None
    import openvino

    return openvino
