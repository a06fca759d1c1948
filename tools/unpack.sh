#!/bin/sh
# unpack.sh FOLDER PACKAGE...   unpacks Debian's packages there. Installing them would start their servers.
set -eu
folder=$1 && shift
echo "Unpacking Debian's $* into $folder"
rm -rf "$folder" && mkdir -p "$folder/lists/partial" && cd "$folder"
apt() { apt-get -qq -o "Dir::State::Lists=$PWD/lists" -o Dir::Cache::pkgcache= -o "APT::Sandbox::User=$(id -un)" "$@"; }
apt update
apt download "$@"
for package in ./*.deb; do dpkg --extract "$package" .; done
rm -rf lists ./*.deb
