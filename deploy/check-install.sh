#!/bin/sh
# Installs Otofleet into a new environment outside the checkout and runs the demo there.
# Usage: deploy/check-install.sh PYTHON wheel|git
set -eu
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
"$1" -m venv "$scratch/venv"
pip="$scratch/venv/bin/pip"
if [ "$2" = wheel ]; then
    "$pip" wheel --quiet --no-deps --wheel-dir "$scratch" "$checkout"
    "$pip" install --quiet --constraint "$checkout/constraints.txt" "$scratch"/otofleet-*.whl
else
    "$pip" install --quiet "git+file://$checkout"
fi
cd "$scratch"
venv/bin/otofleet demo
