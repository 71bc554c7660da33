#!/usr/bin/env bash
# Puts the Python package and its tests in DEST.
set -euo pipefail
destination=$(realpath -m "$1")
cd "$(dirname "$0")/../.."
target=${CARGO_TARGET_DIR:-target}

cargo build --quiet --release --package cuvet-python
mkdir -p "$destination/site"
cp -r python/cuvet "$destination/site"
cp -r python/tests "$destination"
cp "$target/release/lib_native.so" "$destination/site/cuvet/_native.abi3.so"
