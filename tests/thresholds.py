"""The sizes at which the code changes its way, by their names in the source."""

import sys

import fusecl.inspection.lowered  # noqa: F401


def owners(name):
    """The modules that have a threshold. A dotted name starts with the last part of the module's."""
    suffix, _, name = name.rpartition(".")
    modules = [
        x for key, x in list(sys.modules.items()) if key.startswith("fusecl.") and key.endswith(suffix)
    ]
    return name, [module for module in modules if name in vars(module)]


def threshold(name):
    name, modules = owners(name)
    (value,) = {getattr(module, name) for module in modules}
    return value


def set_threshold(monkeypatch, name, value):
    name, modules = owners(name)
    assert modules
    for module in modules:
        monkeypatch.setattr(module, name, value)


def around(size):
    return size - 1, size, size + 1
