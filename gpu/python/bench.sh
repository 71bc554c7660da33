#!/usr/bin/env bash
# Needs PyCUDA and CuPy in `python3`.
set -euo pipefail
export PYTHONPATH=$BUNDLE/python/site${PYTHONPATH:+:$PYTHONPATH}
for library in pycuda cupy; do
    python3 "$(dirname "$0")/overhead.py" "$library"
done
