"""SciPy's functions, registered by their public names. SciPy itself is never imported."""

import importlib
import pkgutil

for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
