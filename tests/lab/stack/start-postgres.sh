#!/bin/sh
# Makes a database and its owner on the first start, and then serves it to whoever has the password.
set -eu

if [ ! -d "$PGDATA" ]; then
  new=$PGDATA.new
  rm -rf "$new"
  echo "$POSTGRES_PASSWORD" >/dev/shm/password
  initdb --pgdata="$new" --username="$POSTGRES_USER" --pwfile=/dev/shm/password --auth=scram-sha-256
  echo 'host all all all scram-sha-256' >>"$new/pg_hba.conf"
  echo "create database \"$POSTGRES_DB\"" | postgres --single -D "$new" postgres
  mv "$new" "$PGDATA"
fi
exec postgres -c listen_addresses='*' -c unix_socket_directories=
