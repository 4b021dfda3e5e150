"""The command's arrays: read from files, made up from shapes, and written."""

import os
import secrets
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from fusecl.arguments import Spec
from fusecl.importers import Model
from fusecl.importers.arrays import checked_shape
from fusecl.ir.errors import ArgumentError
from fusecl.tracer.arrays.constants import checked_dtype

Arrays = dict[str, NDArray[Any]]


def _read_array(file: IO[bytes]) -> NDArray[Any]:
    """The header is checked first, because NumPy allocates whatever it claims."""
    is_old = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0)(file)
    checked_shape(shape, dtype := checked_dtype(dtype))
    file.seek(0)
    return np.asarray(npy.read_array(file, allow_pickle=False), dtype, order="C")


def _read_file(path: Path) -> NDArray[Any] | Arrays:
    try:
        with path.open("rb") as file:
            if path.suffix.lower() != ".npz":
                return _read_array(file)
            with zipfile.ZipFile(file) as archive:
                return {
                    name.removesuffix(".npy"): _read_array(archive.open(name)) for name in archive.namelist()
                }
    except OSError as error:
        raise ArgumentError(f"{path} cannot be read: {error.strerror or error}") from None
    except Exception as error:  # NumPy's header parser and zipfile raise many kinds.
        raise ArgumentError(f"{path} is not a usable .npy or .npz file: {error}") from None


def read_inputs(model: Model, words: Sequence[str]) -> Arrays:
    """Each word is `NAME=FILE.npy`, `FILE.npy` or `FILE.npz`. Names and paths may hold `=` too."""
    names, named, unnamed = [info.name for info in model.inputs], list[tuple[str, NDArray[Any]]](), []
    for word in words:
        name = max((name for name in names if word.startswith(f"{name}=")), key=len, default=None)
        if name is None and "=" in word and not os.path.exists(word):
            name = word.partition("=")[0]
        if name is not None:
            _require_input(model, name)
        found = _read_file(Path(word if name is None else word[len(name) + 1 :]))
        if isinstance(found, dict) and name is not None:
            raise ArgumentError(f"{word}: an .npz file names its own arrays, so leave out {name}=")
        if isinstance(found, dict):
            named += found.items()
        elif name is None:
            unnamed.append(found)
        else:
            named.append((name, found))
    given: Arrays = {}
    for name, array in named:
        _require_input(model, name)
        if given.setdefault(name, array) is not array:
            raise ArgumentError(f"input {name!r} is given twice")
    if len(unnamed) > len(left := [name for name in names if name not in given]):
        raise ArgumentError(f"{len(given) + len(unnamed)} inputs are given. {_takes(model)}")
    return given | dict(zip(left, unnamed, strict=False))


def _takes(model: Model) -> str:
    return f"The model takes {', '.join(map(str, model.inputs)) or 'none'}"


def _require_input(model: Model, name: str) -> None:
    if all(info.name != name for info in model.inputs):
        raise ArgumentError(f"there is no input {name!r}. {_takes(model)}")


def missing_inputs(
    model: Model, given: Arrays, shapes: Mapping[str, tuple[int, ...]], extents: Mapping[str, int]
) -> dict[str, Spec]:
    """The inputs that have no file, sized by `--shape`, `--dim` and the other inputs."""
    for name in shapes:
        _require_input(model, name)
        if name in given:
            raise ArgumentError(f"input {name!r} has both a file and a --shape")
    known = {**shapes, **{name: array.shape for name, array in given.items()}}
    free = {n for info in model.inputs for n in info.shape or () if isinstance(n, str)}
    if unknown := [name for name in extents if name not in free]:
        raise ArgumentError(f"there is no free extent {unknown[0]!r}. {_takes(model)}")
    sizes: dict[Any, int] = dict(extents)
    for info in model.inputs:
        for symbol, n in zip(info.shape or (), known.get(info.name, ()), strict=False):
            if isinstance(symbol, str) and sizes.setdefault(symbol, n) != n:
                raise ArgumentError(f"{symbol} is {n} in input {info.name!r}, but {sizes[symbol]} elsewhere")
    specs = {}
    for info in (info for info in model.inputs if info.name not in given):
        if info.name in model.static_argnames:
            raise ArgumentError(
                f"the values of input {info.name!r} decide a shape. Give {info.name}=FILE.npy"
            )
        if info.shape is None and info.name not in shapes:
            raise ArgumentError(f"the model gives no shape for input {info.name!r}. Give a file or a --shape")
        declared = [n if isinstance(n, int) else sizes.get(n, 1) for n in info.shape or ()]
        assert info.dtype, "only an output may lack it"
        specs[info.name] = Spec(checked_shape(shapes.get(info.name, declared), info.dtype), info.dtype)
    return specs


def sample(spec: Spec) -> NDArray[Any]:
    """Random floats. Integers are zeros, which index any table."""
    if spec.dtype.kind != "f":
        return np.zeros(spec.shape, spec.dtype)
    return np.random.default_rng(0).random(spec.shape, np.float32).astype(spec.dtype, copy=False)


def check_destination(path: Path, outputs: Sequence[str]) -> None:
    """Before the long part."""
    if path.suffix.lower() not in (".npy", ".npz"):
        raise ArgumentError(f"{path} must be named .npz, or .npy for a single output")
    if path.suffix.lower() == ".npy" and len(outputs) != 1:
        listed = ", ".join(map(repr, outputs))
        raise ArgumentError(
            f"{path} holds one array, but the outputs are {listed}. Use an .npz file, or --only"
        )
    if path.is_dir() or not path.parent.is_dir():
        raise ArgumentError(f"{path} must be a file in a folder that exists")


@contextmanager
def _whole_or_not_at_all(path: Path) -> Iterator[IO[bytes]]:
    partial = path.with_name(f".fusecl-{secrets.token_hex(8)}.part")
    try:
        with partial.open("xb") as file:
            yield file
        partial.replace(path)
    except OSError as error:
        raise ArgumentError(f"{path} cannot be written: {error.strerror or error}") from None
    finally:
        partial.unlink(missing_ok=True)


def write_outputs(path: Path, outputs: Arrays) -> None:
    with _whole_or_not_at_all(path) as file:
        if path.suffix.lower() == ".npy":
            np.save(file, next(iter(outputs.values())))
            return
        # Not np.savez, which takes an output called "file" for its own argument.
        with zipfile.ZipFile(file, "w") as archive:
            for name, array in outputs.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array)
