# The hub picks a cluster, and starts the app on another if that one is offline for two minutes.
apiVersion: core.oam.dev/v1beta1
kind: Application
metadata: {name: status}
spec:
  components:
    - name: web
      type: webservice
      properties:
        image: busybox:1.37
        cmd: [sh, -c, 'trap "exit 0" TERM; mkdir -p /www && echo "All is well" >/www/index.html; httpd -f -p 8080 -h /www & wait']
        ports: [{name: http, port: 8080}]
        cpu: 50m
        memory: 16Mi
        readinessProbe: {httpGet: {path: /, port: 8080}}
      traits:
        - {type: ingress, properties: {host: status.acme.example}}
  policies:
    - type: failover
      properties: {after: 2m}
