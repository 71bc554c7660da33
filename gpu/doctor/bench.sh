#!/usr/bin/env bash
# Needs cuobjdump, and PyTorch, JAX and CuPy in `python3`. Arguments go to `cuvet check`.
set -euo pipefail
python3 "$(dirname "$0")/bench.py" "$@"
