"""`python -m nnseg`, which is how torchrun starts it."""

import sys

from nnseg.cli.app import main

if __name__ == "__main__":
    sys.exit(main())
