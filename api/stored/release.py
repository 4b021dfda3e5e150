"""What tells one state of fusecl from another. An install from a checkout keeps its version number."""

import functools
import os
from importlib import resources
from pathlib import Path

import numpy as np

from fusecl.runtime import disk_cache

_PACKAGES = "", ".codegen", ".importers", ".ir", ".passes", ".runtime", ".tracer"


@functools.cache
def release() -> str:
    folders = {Path(str(resources.files(f"fusecl{name}"))) for name in _PACKAGES}
    found = []
    for folder in (x for x in folders if x.parent not in folders):
        for parent, _, names in os.walk(folder):
            files = (os.stat(os.path.join(parent, x)) for x in names if x.endswith((".py", ".mako")))
            found += [(x.st_size, x.st_mtime_ns) for x in files]
    return disk_cache.key_of(np.__version__, sorted(found))
