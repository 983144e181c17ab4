#!/bin/sh
# Builds the unit tests and the fuzzers with clang, under ASan and UBSan: checked-build.sh SOURCE BUILD
set -eu
[ -f "$2/build.ninja" ] || cmake -S "$1" -B "$2" -G Ninja -DCMAKE_CXX_COMPILER=clang++-19 \
  -DINTERLINK_DEVELOP=ON -DINTERLINK_SANITIZE=ON
exec cmake --build "$2" --parallel "$(nproc)" --target checks
