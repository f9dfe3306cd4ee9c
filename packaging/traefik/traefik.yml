# Traefik's static configuration for a node whose agent runs with
# --traefik-file /var/lib/nomadpaas-edge/nomadpaas.yml, as the packaged one does.

global:
  checkNewVersion: false
  sendAnonymousUsage: false

log:
  level: INFO
  noColor: true

providers:
  # The agent merges bursts itself. Traefik's own throttle would hold each change for up to 2 s.
  providersThrottleDuration: 0s
  file:
    directory: /var/lib/nomadpaas-edge
    watch: true

# The agent's routes use these two names.
entryPoints:
  web:
    address: ":80"
    transport: &transport
      respondingTimeouts:
        # This limits a whole request, however steadily its body arrives. Traefik's own 60 s would
        # cut off long uploads and gRPC streams. It also ends a connection that sends no request.
        readTimeout: 24h
        # Closes a connection that has had no request since its last one.
        idleTimeout: 3m
  websecure:
    address: ":443"
    transport: *transport
