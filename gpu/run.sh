#!/usr/bin/env bash
# The bundle's one script: `run.sh [test|bench] [SUITE]...` on a machine with a GPU, its driver and nvcc.
set -u
BUNDLE=$(cd "$(dirname "$0")" && pwd)
export BUNDLE
script=run.sh
case "${1:-}" in
    bench) script=bench.sh && shift ;;
    test) shift ;;
esac

toolkit=${CUDA_HOME:-/usr/local/cuda}
export PATH="$BUNDLE/bin:$PATH:$toolkit/bin"
export LIBRARY_PATH="${LIBRARY_PATH:+$LIBRARY_PATH:}$toolkit/lib64/stubs"
nvidia-smi --query-gpu=name,driver_version --format=csv,noheader || exit

suites=("$@")
if [ $# -eq 0 ]; then
    for path in "$BUNDLE"/gpu/*/"$script"; do suites+=("$(basename "$(dirname "$path")")"); done
fi
failed=()
for suite in "${suites[@]}"; do
    echo "== $suite"
    bash "$BUNDLE/gpu/$suite/$script" || failed+=("$suite")
done
echo "suites: $((${#suites[@]} - ${#failed[@]})) passed, ${#failed[@]} failed ${failed[*]}"
[ ${#failed[@]} -eq 0 ]
