#!/bin/sh
# Runs one fuzz target from the project's samples: run.sh FUZZER TARGET [LIBFUZZER_OPTION...]
set -eu
fuzzer=$(readlink -f "$1")
export FUZZ_TARGET="$2"
shift 2
tests=$(readlink -f "$(dirname "$0")/..")
corpus=$(mktemp -d)
trap 'rm -rf "$corpus"' EXIT
case $FUZZ_TARGET in
  bodies) cp "$tests"/e2e/captured/* "$corpus" ;;
  journal) cp "$tests"/formats/*/journals/* "$tests"/formats/*/pods/*/record "$corpus" ;;
  config) cp "$tests"/../conf/*.yaml "$corpus" ;;
  *) cp "$tests/fuzz/$FUZZ_TARGET"*.seed "$corpus" ;;
esac
"$fuzzer" -verbosity=0 -print_final_stats=1 -timeout=60 -artifact_prefix="$(dirname "$fuzzer")/" "$@" "$corpus"
