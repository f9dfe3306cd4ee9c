#!/usr/bin/env bash
# Installs the three programs from this repository's HEAD as a user would, into a folder outside it,
# and runs the main job with them. Arguments go to `cargo install`, such as --debug.
set -euo pipefail

repository=$(git rev-parse --show-toplevel)
commit=$(git rev-parse HEAD)
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT

# With CARGO_TARGET_DIR, the three share their dependencies with each other and with the next run.
CARGO_TARGET_DIR=$(realpath --canonicalize-missing "${CARGO_TARGET_DIR:-$repository/target}")
export CARGO_TARGET_DIR

(cd "$root" && cargo install --git "file://$repository" --rev "$commit" --locked --root "$root" "$@" \
  nomadpaas-hub nomadpaas-agent nomadpaas)
NOMADPAAS_BINARIES=$root/bin cargo nextest run --workspace --locked --test e2e -E 'test(/^deploy::/)'
