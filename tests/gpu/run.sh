#!/bin/sh
# `make test-gpu`, for a machine that may lack make and Python too.
set -eu
cd "$(dirname "$0")/../.."
work=${GPU_WORK:-$PWD/build/gpu} kit=${GPU_KIT:-build/gpu-kit.tar.gz}
if [ ! -e "$kit" ]; then
  [ -n "${LLAMA_CPP:-}" ] || { echo "There is no $kit. Run 'make gpu-kit' on a connected machine, and bring it." >&2 && exit 1; }
  exec python3 tests/gpu/report.py
fi
if [ "$(cksum <"$kit")" != "$(cat "$work/kit/checksum" 2>/dev/null)" ]; then
  rm -rf "$work/kit" && mkdir -p "$work/kit" && tar -xzf "$kit" --no-same-owner -C "$work/kit"
  cksum <"$kit" >"$work/kit/checksum"
fi
folder=$(cd "$work/kit" && pwd)
PATH="$folder/bin:$PATH" LLAMA_CPP=${LLAMA_CPP:-$folder/llama.cpp} exec "$folder/bin/python3" tests/gpu/report.py
