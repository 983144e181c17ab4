#!/bin/bash
# Root hands the directories to postgres and starts again as that user. Any other user makes the database and serves it.
set -eu
chmod 700 "$PGDATA" || true
if [[ $(id -u) == 0 ]]; then
  chown -R postgres "$PGDATA" /run/postgresql
  exec gosu postgres "$0" "$@"
fi
if [[ ! -s $PGDATA/PG_VERSION ]]; then
  initdb --username=postgres --auth=scram-sha-256 --no-sync --pwfile=<(echo "$POSTGRES_PASSWORD")
fi
exec "$@"
