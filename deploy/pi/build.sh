#!/bin/sh
# Usage: build.sh FOLDER. Makes a light installation of this checkout there, and proves that it makes sound.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
release=${1:?give the folder to install into}

python3 -m venv "$release"
"$release/bin/pip" install --quiet --only-binary :all: -r "$here/requirements.txt"
"$release/bin/pip" install --quiet --no-deps "$here/../.."

trial=$(mktemp -d)
trap 'rm -r "$trial"' EXIT
"$release/bin/python" -c 'import sys, soundfile; soundfile.write(sys.argv[1], [0.0] * 4800, 48000)' "$trial/in.wav"
"$release/bin/otofleet" agent run --wav "$trial/in.wav" --state-dir "$trial" >/dev/null 2>"$trial/log" || {
    cat "$trial/log" >&2
    exit 1
}
