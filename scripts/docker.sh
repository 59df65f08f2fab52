#!/bin/sh
# Installs what with_docker.sh needs: an engine, and a Debian root for its images.
set -eu
cd "$(dirname "$0")/.."

. scripts/apt.sh

[ "$(id -u)" = 0 ] || exit 0 # no engine could be started
{ command -v dockerd && command -v mmdebstrap && command -v ip; } >/dev/null ||
    install_from_apt docker.io mmdebstrap iproute2

root=.tools/debian.tar
if [ ! -f $root ]; then
    mkdir -p .tools
    mmdebstrap --quiet --format=tar --variant=essential --include=python3,git,make,patch \
        bookworm $root.part
    mv $root.part $root
fi
