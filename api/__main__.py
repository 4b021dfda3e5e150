"""`python -m fusecl`."""

import sys

from fusecl.cli import main

sys.exit(main())
