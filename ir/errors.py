"""Every error derives from `Error`, and from what NumPy raises in the same place."""

import numpy as np


class Error(Exception):
    """Base class of everything fusecl raises."""


class ShapeError(Error, ValueError):
    """Shapes that do not fit together."""


class AxisError(Error, np.exceptions.AxisError):
    """An axis that the array does not have."""


class DTypeError(Error, TypeError):
    """A dtype or type that the operation does not take."""


class IndexingError(Error, IndexError):
    """An index that is malformed or out of range."""


class ArgumentError(Error, ValueError):
    """An argument or option with a value that makes no sense."""


class LinAlgError(Error, np.linalg.LinAlgError):
    """A matrix that the operation cannot take."""


class LayoutError(Error, ValueError):
    """An unknown or inconsistent storage layout."""


class TracedValueError(Error, TypeError):
    """Python needed a value that exists only when the function runs."""


class EscapedTracerError(Error, RuntimeError):
    """A traced array was used outside the trace that made it."""


class UnsupportedError(Error, NotImplementedError):
    """Valid NumPy that fusecl does not compile."""


class DeviceError(Error, RuntimeError):
    """No usable device, or a device that cannot do the work."""


class OutOfMemoryError(DeviceError, MemoryError):
    """The device has too little memory."""


class InvalidGraphError(Error, AssertionError):
    """A graph broke a rule of the IR, which is a fault in fusecl."""
