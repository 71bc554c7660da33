"""The `cuvet` command."""

import signal
import sys

from . import _native


def main() -> int:
    # Python's handler would wait for the command to end, and what Python ignores, children would ignore too.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    if sys.platform != "win32":
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    # By path, since with `-m` a folder called `cuvet` in the working directory would be run instead.
    return _native.run(["cuvet", *sys.argv[1:]], [sys.executable, "-I", "-c", _RELAUNCH, __file__])


_RELAUNCH = """
import os, sys
sys.path.insert(0, os.path.dirname(os.path.dirname(sys.argv.pop(1))))
from cuvet.__main__ import main
sys.exit(main())
"""

if __name__ == "__main__":
    sys.exit(main())
