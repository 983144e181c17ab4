#!/bin/sh
# other-runner.sh SOURCE BUILD: builds the runner for aarch64 on x86-64, and the other way round, into BUILD/bin.
# It takes Debian 13, with the groups build and cross of docker/packages.txt. The other architecture's libraries are
# unpacked below BUILD, so the machine's own packages stay as they are.
set -eu
source=$(readlink -f "$1")
build=$(readlink -f "$2")
case $(uname -m) in
  aarch64) processor=x86_64 architecture=amd64 ;;
  *) processor=aarch64 architecture=arm64 ;;
esac
work=$build/$processor
system=$work/system

apt_for_the_other() {
  apt-get -qq -o APT::Architecture="$architecture" -o APT::Architectures="$architecture" -o Debug::NoLocking=1 \
    -o Dir::State="$work/apt" -o Dir::State::status=/dev/null -o Dir::Cache="$work/apt" -o APT::Sandbox::User=root "$@"
}

if [ ! -e "$system/.complete" ]; then
  mkdir -p "$work/apt/lists/partial" "$work/apt/archives/partial" "$system/usr/lib"
  ln -sfn usr/lib "$system/lib"
  apt_for_the_other update
  libraries=$(awk '$1 ~ /-dev$/ && $2 == "build" { print $1 }' "$source/docker/packages.txt")
  # shellcheck disable=SC2086
  apt_for_the_other install --yes --download-only --no-install-recommends $libraries
  for package in "$work"/apt/archives/*.deb; do
    dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink -C "$system"
  done
  rm -rf "$work/apt"
  touch "$system/.complete"
fi

export PKG_CONFIG_SYSROOT_DIR="$system" PKG_CONFIG_LIBDIR="$system/usr/lib/$processor-linux-gnu/pkgconfig"
cmake -S "$source" -B "$work/build" -G Ninja -DINTERLINK_STATIC=ON -DCMAKE_SYSTEM_NAME=Linux \
  -DCMAKE_SYSTEM_PROCESSOR="$processor" -DCMAKE_CXX_COMPILER="$processor-linux-gnu-g++" -DCMAKE_SYSROOT="$system" \
  -DCMAKE_FIND_ROOT_PATH_MODE_PROGRAM=NEVER
cmake --build "$work/build" --parallel "$(nproc)" --target interlink-pod-runner
install -D "$work/build/bin/interlink-pod-runner" "$build/bin/interlink-pod-runner.$processor"
