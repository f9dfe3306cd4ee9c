#!/bin/sh
# Answers / with the first argument or $BODY, and /healthz with "ok", on $PORT or 8080.
mkdir -p /www
echo "${1:-$BODY}" >/www/index.html
echo ok >/www/healthz

# A container's first process gets no signal that it does not handle.
trap 'exit 0' TERM INT
httpd -f -h /www -p "${PORT:-8080}" &
wait $!
