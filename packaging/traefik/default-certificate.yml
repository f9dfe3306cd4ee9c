# Goes beside the agent's file. With no default certificate, Traefik makes an RSA key at every
# reload, which adds about 100 ms to each change of a route. Any certificate will do:
#
#   openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 3650 \
#     -subj /CN=default -keyout /etc/traefik/default.key -out /etc/traefik/default.crt

tls:
  stores:
    default:
      defaultCertificate:
        certFile: /etc/traefik/default.crt
        keyFile: /etc/traefik/default.key
