"""`python -m blockmiss`."""

import sys

from blockmiss.cli import main

sys.exit(main())
