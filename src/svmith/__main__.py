"""`python -m svmith` runs the command."""

import sys

from svmith.cli.app import main

sys.exit(main())
