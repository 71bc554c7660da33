#!/usr/bin/env bash
# Installs the committed tree in each way that users do, outside the checkout, and tries the result.
# `installs.sh [cargo|pip|wheel|package]...` picks among the ways.
set -euo pipefail
repository=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
[ $# -gt 0 ] || set -- cargo pip wheel package

cargo run --quiet --manifest-path "$repository/Cargo.toml" -p cuvet-test-driver --example folder >"$work/driver"
git clone --quiet "$repository" "$work/clone"
cd "$work"
cat >mistake.c <<'C'
int cuInit(unsigned), cuMemAlloc_v2(unsigned long long*, unsigned long);
int main(void) { unsigned long long pointer; cuInit(0); cuMemAlloc_v2(&pointer, 16); }
C
cc -g mistake.c -o mistake "$(cat driver)/libcuda.so.1"

try() {
    "$1" check clone/samples/particles.fatbin --gpu A100 | grep ': runs'
    LD_LIBRARY_PATH=$(cat driver) "$1" run -- ./mistake 2>&1 | grep -F 'error[no-context]'
}

for way in "$@"; do
    echo "== $way"
    case $way in
        cargo)
            cargo install --quiet --locked --git "file://$work/clone" --root installed cuvet-cli
            try installed/bin/cuvet
            ;;
        pip)
            python3 -m venv from-git
            from-git/bin/pip install --quiet "git+file://$work/clone"
            try from-git/bin/cuvet
            ;;
        wheel)
            python3 -m venv from-wheel
            from-wheel/bin/pip install --quiet 'maturin[zig]'
            (cd clone && PATH=$work/from-wheel/bin:$PATH maturin build --quiet --release --zig --compatibility manylinux2014 --out "$repository/target/wheels")
            from-wheel/bin/pip install --quiet --no-index --find-links "$repository/target/wheels" cuvet
            try from-wheel/bin/cuvet
            ;;
        package)
            # Cargo keeps what it unpacked of a version, so packaging it again needs a fresh target folder.
            (cd clone && cargo package --quiet --workspace --locked --target-dir "$work/packaged")
            cargo new --quiet user
            {
                echo 'cuvet = "*"'
                echo '[patch.crates-io]'
                for folder in packaged/package/cuvet*/; do
                    echo "$(basename "${folder%-*}") = { path = \"../$folder\" }"
                done
            } >>user/Cargo.toml
            cp clone/crates/cuvet/examples/versions.rs user/src/main.rs
            (cd user && LD_LIBRARY_PATH=$(cat ../driver) cargo run --quiet)
            ;;
        *) echo "no such way: $way" >&2 && exit 2 ;;
    esac
done
