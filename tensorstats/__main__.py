"""`python -m tensorstats`."""

import sys

from tensorstats._command_line import main

if __name__ == "__main__":
    sys.exit(main())
