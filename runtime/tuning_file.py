"""The schedules that won when they were timed.

Format 1: one JSON file for each device, `{"format": 1, "device": text, "winners": {key: schedule}}`.
"""

import contextlib
import json
from pathlib import Path

from fusecl.runtime import disk_cache

_FORMAT = 1


def folder() -> Path:
    return disk_cache.root() / "tuning"


def _path(device: str) -> Path:
    return folder() / f"{disk_cache.key_of(device, _FORMAT)[:16]}.json"


def read(device: str) -> dict[str, str]:
    """A file that is missing or damaged only means tuning again."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        return dict(json.loads(_path(device).read_bytes())["winners"])
    return {}


def add(device: str, key: str, schedule: str) -> None:
    stored = {"format": _FORMAT, "device": device, "winners": read(device) | {key: schedule}}
    disk_cache.replace(_path(device), json.dumps(stored, indent=1).encode())
