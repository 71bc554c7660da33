"""What Python finds first under `cuvet run`: starts the hooks, then steps aside for the user's own file.

Any Python may read this, so it keeps to syntax that all of them know.
"""

import os
import sys


def _start():  # type: () -> None
    folder = os.path.dirname(__file__)
    if sys.version_info >= (3, 9):  # noqa: UP036
        __import__("_cuvet_hooks").supervise(folder)
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if getattr(error, "name", "sitecustomize") != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)


_start()
