#!/usr/bin/env bash
# Lints all Python in the repository, builds and installs the wheel, and tests it. Arguments go to pytest.
# Needs Python 3.11 or newer, and for the tests with real PyCUDA, micromamba, mamba or conda.
set -euo pipefail
cd "$(dirname "$0")/.."
work=${CARGO_TARGET_DIR:-$PWD/target}/python
bin=$work/venv/bin

if ! cmp -s python/requirements.txt "$work/venv/requirements.txt"; then
    python3 -m venv --clear "$work/venv"
    "$bin/pip" install --quiet --requirement python/requirements.txt
    cp python/requirements.txt "$work/venv"
fi

"$bin/ruff" check --cache-dir "$work/ruff" .
"$bin/ruff" format --cache-dir "$work/ruff" --check --quiet python gpu/python
"$bin/mypy" --cache-dir "$work/mypy"

rm -rf "$work/wheel"
"$bin/maturin" build --quiet --profile dev --compression-method stored --interpreter "$bin/python" --out "$work/wheel"
"$bin/pip" install --quiet --force-reinstall --no-deps --no-index "$work"/wheel/*.whl

# Two lines: the toolkit's folder, and the folder with PyCUDA's Python or nothing.
cargo run --quiet --package cuvet-hooks --example test-environment -- "$work/machine" >"$work/environment"
{ read -r CUVET_TEST_TOOLKIT; read -r CUVET_TEST_PYCUDA; } <"$work/environment"
export CUVET_TEST_TOOLKIT CUVET_TEST_PYCUDA CUVET_TEST_MACHINE=$work/machine
if [[ -z $CUVET_TEST_PYCUDA ]]; then
    echo "No micromamba, mamba or conda: leaving out the tests with real PyCUDA." >&2
    set -- -k "not pycuda" "$@"
fi
"$bin/pytest" --quiet -o cache_dir="$work/pytest" "$@"
