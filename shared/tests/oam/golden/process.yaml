apiVersion: core.oam.dev/v1beta1
kind: Application
metadata: {name: shop}
spec:
  components:
    - name: alloc
      type: webservice
      properties:
        driver: raw_exec
        cmd: [/bin/shop, serve]
        args: [--quiet]
        ports: [{name: my-api, port: 8080}]
        readinessProbe: {grpc: {port: 8080, service: shop}}
