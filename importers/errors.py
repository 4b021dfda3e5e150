"""What a bad model file raises."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from fusecl.ir.errors import Error, IndexingError, UnsupportedError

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


def unsupported_operators(nodes_by_operator: Mapping[str, Sequence[str]]) -> UnsupportedError:
    def listed(names: Sequence[str]) -> str:
        rest = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
        return ", ".join(map(repr, names[:_NAMES_SHOWN])) + rest

    entries = "; ".join(f"{what} at {listed(names)}" for what, names in sorted(nodes_by_operator.items()))
    return UnsupportedError(
        f"unsupported operators: {entries}. Export the model without them, and do that part in NumPy"
    )
