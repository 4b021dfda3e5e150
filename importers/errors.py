"""What a bad model file raises."""

import difflib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from fusecl.ir.errors import ArgumentError, Error, IndexingError, UnsupportedError

_NAMES_SHOWN = 3


class ModelError(Error, ValueError):
    """A model file that is damaged, or that breaks the rules of its format."""


class MissingFileError(ModelError, FileNotFoundError):
    """A model file or weights file that does not exist."""


@contextmanager
def blamed_on(label: str) -> Iterator[None]:
    """Name the part of the model at fault. What comes from a file may be anything."""
    try:
        yield
    except Error as error:
        raise type(error)(f"{label}: {error}") from error
    except IndexError as error:
        raise IndexingError(f"{label}: {error}") from error
    except (ArithmeticError, AttributeError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise ModelError(f"{label}: {' '.join(str(error).split())}") from error


def _listed(names: Sequence[str]) -> str:
    rest = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(map(repr, names[:_NAMES_SHOWN])) + rest


def unsupported_operators(
    nodes_by_operator: Mapping[str, Sequence[str]], values_by_type: Mapping[str, Sequence[str]] | None = None
) -> UnsupportedError:
    """One error for all that a file needs and does not get."""
    lists = [
        f"unsupported {title}: " + "; ".join(f"{what} at {_listed(places[what])}" for what in sorted(places))
        for title, places in (("operators", nodes_by_operator), ("types", values_by_type))
        if places
    ]
    return UnsupportedError(
        f"{'; '.join(lists)}. Name tensors that do not need them in load_model(path, outputs=[...]), or "
        "export the model without them, and do that part in NumPy"
    )


def unknown_tensor(name: str, known: Iterable[str], outputs: Sequence[str]) -> ArgumentError:
    near = difflib.get_close_matches(name, list(known), _NAMES_SHOWN)
    hint = f"The nearest names are {_listed(near)}" if near else f"Its outputs are {_listed(outputs)}"
    return ArgumentError(f"the model has no tensor {name!r}. {hint}")
