# shellcheck shell=sh
# Only the socket is enabled. The operator enables the service once the pool is configured.
systemd-sysusers interlink-htcondor.conf
if command -v systemctl >/dev/null; then
  systemctl --no-reload enable interlink-htcondor.socket || true
fi
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
  systemctl try-restart interlink-htcondor.service || true
  systemctl start interlink-htcondor.socket || true
fi
