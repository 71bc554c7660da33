#!/bin/sh
# build.sh DEST: puts the library's tests, examples and benchmark in DEST, with the sources that nvcc builds there.
set -eu
mkdir -p "$1"
dest=$(cd "$1" && pwd)
cd "$(dirname "$0")/../../crates/cuvet"
cargo build --release -p cuvet --test it --bench launch --examples --message-format json-render-diagnostics >"$dest/artifacts"
mkdir -p "$dest/bin"
grep -o '"[^"]*/\(deps/\(it\|launch\)-[0-9a-f]*\|examples/[a-z_]*\(\.so\)\?\)"' "$dest/artifacts" | tr -d '"' | sort -u |
    while read -r file; do
        name=$(basename "$file")
        cp "$file" "$dest/bin/${name%%-*}"
    done
rm "$dest/artifacts"
cp -r tests/fixtures examples "$dest"
