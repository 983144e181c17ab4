#!/bin/sh
# Writes the site's configuration into the image's /etc, then becomes the server.
set -eu
cat >/etc/nginx/sites-available/default <<END
server {
  listen 80;
  location / { return 200 "$GREETING\n"; }
}
END
exec "$@"
