# shellcheck shell=sh
# Jobs keep running, and the data directory stays. The argument is how many versions remain installed.
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then
  systemctl disable --now interlink-htcondor.socket interlink-htcondor.service || true
fi
