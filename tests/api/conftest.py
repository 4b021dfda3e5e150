import numpy as np
import pytest
from interpreted import run

from fusecl import Array, to_device
from fusecl.eager import calls
from fusecl.tracer import trees
from fusecl.tracer.frontend.calls import callee


@pytest.fixture
def interpreted_operations(monkeypatch):
    """Operations on `Array`s take their usual way, but the interpreter stands in for their kernels."""

    def interpreted(function, fixed):
        def operate(*args, **options):
            leaves, structure = trees.flatten((args, options))
            copies = {k: np.array(x) for k, x in enumerate(leaves) if isinstance(x, Array | np.ndarray)}

            def of_arrays(*arrays):
                traced = dict(zip(copies, arrays, strict=True))
                args, options = structure.unflatten([traced.get(k, x) for k, x in enumerate(leaves)])
                return callee(function)(*args, **dict(fixed), **options)

            result = run(of_arrays, *copies.values())
            for k, values in copies.items():
                if values.tobytes() != np.asarray(leaves[k]).tobytes():
                    leaves[k][...] = values
            return to_device(result)

        return operate

    monkeypatch.setattr(calls, "_compiled", interpreted)
