#!/bin/sh
# promtool.sh FOLDER   unpacks Debian's promtool there. Installing its package would start a Prometheus server.
set -eu
echo "Unpacking Debian's promtool into $1"
rm -rf "$1" && mkdir -p "$1/lists/partial" && cd "$1"
apt() { apt-get -qq -o "Dir::State::Lists=$PWD/lists" -o Dir::Cache::pkgcache= -o "APT::Sandbox::User=$(id -un)" "$@"; }
apt update
apt download promtool 2>/dev/null || apt download prometheus  # before Debian 13, it is part of the server's package
dpkg --extract ./*.deb . && rm -rf lists ./*.deb
