# shellcheck shell=sh
# The service is not enabled: the operator does that once the pool is configured.
systemd-sysusers interlink-htcondor.conf
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
  systemctl try-restart interlink-htcondor.service || true
fi
