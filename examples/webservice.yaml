# Two replicas of a web server behind the edge. The host must be under the tenant's domain.
apiVersion: core.oam.dev/v1beta1
kind: Application
metadata:
  name: site
spec:
  components:
    - name: web
      type: webservice
      properties:
        image: busybox:1.37
        cmd: [sh, -c, 'trap "exit 0" TERM; mkdir -p /www && echo "$GREETING" >/www/index.html; httpd -f -p 8080 -h /www & wait']
        ports: [{name: http, port: 8080}]
        env: {GREETING: Hello from a webservice}
        cpu: 50m
        memory: 16Mi
        readinessProbe: {httpGet: {path: /, port: 8080}}
      traits:
        - {type: scaler, properties: {replicas: 2}}
        - {type: ingress, properties: {host: site.acme.example}}
