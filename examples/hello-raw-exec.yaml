# The app that `make demo` deploys without root or Docker: a plain process, which listens on the
# port that it finds in $PORT. The agents' `allowedDrivers` must list raw_exec.
apiVersion: core.oam.dev/v1beta1
kind: Application
metadata:
  name: hello
spec:
  components:
    - name: web
      type: webservice
      targetClusters: [aws, gcp]
      properties:
        driver: raw_exec
        cmd: [nomadpaas-demo, serve]
        ports: [{name: http, port: 8080}]
        env: [{name: BODY, value: Hello from NomadPaaS}]
        cpu: 100m
        memory: 32Mi
        readinessProbe: {httpGet: {path: /healthz, port: 8080}, periodSeconds: 1}
      traits:
        - {type: scaler, properties: {replicas: 2}}
        - {type: ingress, properties: {host: hello.acme.example}}
