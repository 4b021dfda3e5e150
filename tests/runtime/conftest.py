import pytest

import fusecl
from fusecl.runtime import programs


@pytest.fixture
def device():
    """The default device with a queue and a pool of its own, which no other test has used."""
    default = fusecl.default_device()
    return fusecl.Device(default._device, default._target)


@pytest.fixture
def builds(monkeypatch):
    """Every source (a str) and binary (bytes) that reaches the driver."""
    seen, build = [], programs.build

    def recording(context, code, options):
        seen.append(code)
        return build(context, code, options)

    monkeypatch.setattr(programs, "build", recording)
    return seen
