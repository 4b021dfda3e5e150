"""Times fusecl beside its peers. Run `python -m benchmarks --help` at the top of the repository."""

import os
import sys
from pathlib import Path

# The models are those of examples/, whose scripts import each other by name.
sys.path.append(str(Path(__file__).parent.parent / "examples"))
# JAX would take most of a GPU's memory from the other contenders.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
