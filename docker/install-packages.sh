#!/bin/sh
# install-packages.sh GROUP: installs that group of packages.txt.
set -eu
export DEBIAN_FRONTEND=noninteractive
apt-get update
awk -v group="$1" '!/^#/ { for (at = 2; at <= NF; at++) if ($at == group) print $1 }' "$(dirname "$0")/packages.txt" |
  xargs apt-get install --yes --no-install-recommends
apt-get clean
rm -rf /var/lib/apt/lists/*
