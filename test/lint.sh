#!/usr/bin/env bash
# Runs the linters: lint.sh style | tidy CHECKED_BUILD | fix
set -euo pipefail
cd "$(dirname "$0")/.."

render_chart() {
  echo "# Made from conf/chart by ./dev format. Change the chart, or patch this in kustomization.yaml."
  helm template htcondor-node conf/chart --namespace interlink --no-hooks
}

mapfile -t cpp < <(find app lib test -name '*.[ch]pp')
case $1 in
  fix)
    clang-format-19 -i "${cpp[@]}"
    ruff check --no-cache --fix-only test
    ruff format --no-cache test
    render_chart >conf/node/resources.yaml
    ;;
  style)
    clang-format-19 --dry-run -Werror "${cpp[@]}"
    ruff check --no-cache test
    ruff format --no-cache --check test
    helm lint --quiet --strict conf/chart
    render_chart | diff conf/node/resources.yaml -
    find cmake conf docker lib test -name '*.sh' -exec shellcheck --external-sources dev .ci/run {} +
    ;;
  tidy)
    joined='/(all-modules|unit-tests|fuzz|interlink-[a-z-]+)\.dir/Unity/'
    run-clang-tidy-19 -quiet -j "$(nproc)" -p "$2" -config-file .clang-tidy "$joined" 2>&1 |
      { grep -vE '^[0-9]+ warnings? generated|^$' || true; }
    ;;
esac
