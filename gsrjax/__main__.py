"""``python -m gsrjax``."""

import sys

from gsrjax.cli import main

sys.exit(main())
