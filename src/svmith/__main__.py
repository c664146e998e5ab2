"""`python -m svmith` runs the command."""

import sys

from svmith.cli.app import run

sys.exit(run())
