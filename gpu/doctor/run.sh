#!/usr/bin/env bash
# Needs a healthy machine with nvcc, and PyTorch (ideally JAX and CuPy too) in `python3`.
set -euo pipefail
python3 "$(dirname "$0")/test_machine.py"
