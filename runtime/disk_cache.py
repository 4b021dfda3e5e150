"""Results of builds on disk. An entry that cannot be read or written only costs a build.

A file named by its key holds its shelf's header, the SHA-256 of key and content, and the content.
"""

import contextlib
import hashlib
import json
import os
import tempfile
from pathlib import Path
from typing import NamedTuple

import platformdirs

_DIGEST_BYTES = 32
LIMIT_BYTES = 512 * 2**20


class Shelf(NamedTuple):
    name: str
    header: bytes
    """It ends in the version of the format."""
    shares: int = 1

    @property
    def limit(self) -> int:
        return self.shares * LIMIT_BYTES


PROGRAMS = Shelf("programs", b"fusecl program 1\n")
PLANS = Shelf("plans", b"fusecl plan 1\n")
WEIGHTS = Shelf("weights", b"fusecl weights 1\n", shares=8)
SHELVES = PROGRAMS, PLANS, WEIGHTS


def root() -> Path:
    return Path(os.environ.get("FUSECL_CACHE_DIR") or platformdirs.user_cache_dir("fusecl"))


def folder(shelf: Shelf = PROGRAMS) -> Path:
    return root() / shelf.name


def key_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def _seal(key: str, content: bytes | memoryview, shelf: Shelf) -> bytes:
    digest = hashlib.sha256(key.encode())
    digest.update(content)
    return shelf.header + digest.digest()


def _is_private(status: os.stat_result) -> bool:
    """A binary is code, and anyone who can write its file can also write a fitting checksum."""
    return os.name != "posix" or (status.st_uid == os.geteuid() and not status.st_mode & 0o022)


def read(key: str, shelf: Shelf = PROGRAMS) -> bytes | None:
    path = folder(shelf) / f"{key}.bin"
    try:
        with path.open("rb", buffering=0) as file:
            if not _is_private(os.fstat(file.fileno())):
                return None
            seal, content = file.read(len(shelf.header) + _DIGEST_BYTES), file.read()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return content if seal == _seal(key, content, shelf) else None


def replace(path: Path, *parts: bytes | memoryview) -> None:
    """Write a file that only its owner can read, whole or not at all."""
    with contextlib.suppress(OSError):
        for parent in (root(), path.parent):  # `parents` would not get the mode.
            parent.mkdir(0o700, parents=True, exist_ok=True)
        handle, temporary = tempfile.mkstemp(".part", dir=path.parent)
        try:
            with open(handle, "wb") as file:
                file.writelines(parts)
            os.replace(temporary, path)
        finally:
            Path(temporary).unlink(missing_ok=True)


def write(key: str, content: bytes | memoryview, shelf: Shelf = PROGRAMS) -> None:
    replace(folder(shelf) / f"{key}.bin", _seal(key, content, shelf), content)
    # Keys are random, so this looks at the folder once in sixteen writes, and after any large one.
    if key[0] == "0" or len(content) > shelf.limit // 256:
        with contextlib.suppress(OSError):
            trim(shelf.limit, shelf)


def entries(shelf: Shelf = PROGRAMS) -> dict[Path, os.stat_result]:
    """With what an interrupted write left behind."""
    found = {}
    for path in (*folder(shelf).glob("*.bin"), *folder(shelf).glob("*.part")):
        with contextlib.suppress(FileNotFoundError):
            found[path] = path.stat()
    return found


def trim(limit: int, shelf: Shelf = PROGRAMS) -> None:
    """Keep the entries that were used last, up to `limit` bytes."""
    total = 0
    for path, status in sorted(entries(shelf).items(), key=lambda entry: -entry[1].st_mtime):
        total += max(status.st_size, 1)
        if total > limit:
            path.unlink(missing_ok=True)
