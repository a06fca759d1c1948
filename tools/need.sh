#!/bin/sh
# need.sh COMMAND_OR_FILE:PACKAGE...   installs the Debian packages that are missing
# need.sh --python PYTHON              checks that PYTHON is new enough and can make virtual environments
set -eu
PATH=$PATH:/usr/sbin:/sbin
die() { echo "$*" >&2; exit 1; }

missing=
if [ "$1" = --python ]; then
  "$2" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
    die "$2 is missing or older than Python 3.11. Name a newer one: make PYTHON=python3.11 ..."
  "$2" -c 'import ensurepip' 2>/dev/null || missing=python3-venv
else
  [ "$(uname -sm)" = "Linux x86_64" ] || die "The tests and the demo need Linux on x86_64, and this is $(uname -sm)."
  for need; do
    command -v "${need%:*}" >/dev/null || [ -e "${need%:*}" ] || missing="$missing ${need#*:}"
  done
fi
[ -n "$missing" ] || exit 0

command -v apt-get >/dev/null || die "This is not Debian. Install its equivalents of: $missing"
sudo=
if [ "$(id -u)" != 0 ]; then
  command -v sudo >/dev/null || die "There is no sudo here. As root, run: apt-get install $missing"
  sudo=sudo
fi
echo "Installing system packages${sudo:+ with sudo}: ${missing# }"
$sudo apt-get update -qq
# shellcheck disable=SC2086
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing >/dev/null
