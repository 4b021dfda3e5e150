"""Built programs on disk. An entry that cannot be read or written only costs a build.

Format 1: a file named by its key holds `_HEADER`, the SHA-256 of key and binary, and the binary.
"""

import contextlib
import hashlib
import json
import os
import tempfile
from pathlib import Path

import platformdirs

_HEADER = b"fusecl program 1\n"
_DIGEST_BYTES = 32
LIMIT_BYTES = 512 * 2**20


def root() -> Path:
    return Path(os.environ.get("FUSECL_CACHE_DIR") or platformdirs.user_cache_dir("fusecl"))


def folder() -> Path:
    return root() / "programs"


def key_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def _sealed(key: str, binary: bytes) -> bytes:
    return _HEADER + hashlib.sha256(key.encode() + binary).digest() + binary


def _is_private(status: os.stat_result) -> bool:
    """A binary is code, and anyone who can write its file can also write a fitting checksum."""
    return os.name != "posix" or (status.st_uid == os.geteuid() and not status.st_mode & 0o022)


def read(key: str) -> bytes | None:
    path = folder() / f"{key}.bin"
    try:
        with path.open("rb") as file:
            entry = file.read() if _is_private(os.fstat(file.fileno())) else b""
    except OSError:
        return None
    binary = entry[len(_HEADER) + _DIGEST_BYTES :]
    with contextlib.suppress(OSError):
        os.utime(path)
    return binary if entry == _sealed(key, binary) else None


def replace(path: Path, content: bytes) -> None:
    """Write a file that only its owner can read, whole or not at all."""
    with contextlib.suppress(OSError):
        for parent in (root(), path.parent):  # `parents` would not get the mode.
            parent.mkdir(0o700, parents=True, exist_ok=True)
        handle, temporary = tempfile.mkstemp(".part", dir=path.parent)
        try:
            with open(handle, "wb") as file:
                file.write(content)
            os.replace(temporary, path)
        finally:
            Path(temporary).unlink(missing_ok=True)


def write(key: str, binary: bytes) -> None:
    replace(folder() / f"{key}.bin", _sealed(key, binary))
    # Keys are random, so this looks at the folder once in sixteen writes, and after any large one.
    if key[0] == "0" or len(binary) > LIMIT_BYTES // 256:
        with contextlib.suppress(OSError):
            trim(LIMIT_BYTES)


def entries() -> dict[Path, os.stat_result]:
    """With what an interrupted write left behind."""
    found = {}
    for path in (*folder().glob("*.bin"), *folder().glob("*.part")):
        with contextlib.suppress(FileNotFoundError):
            found[path] = path.stat()
    return found


def trim(limit: int) -> None:
    """Keep the entries that were used last, up to `limit` bytes."""
    total = 0
    for path, status in sorted(entries().items(), key=lambda entry: -entry[1].st_mtime):
        total += max(status.st_size, 1)
        if total > limit:
            path.unlink(missing_ok=True)
