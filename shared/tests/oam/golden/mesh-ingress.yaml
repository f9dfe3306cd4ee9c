apiVersion: core.oam.dev/v1beta1
kind: Application
metadata: {name: shop}
spec:
  components:
    - name: web
      type: webservice
      properties:
        image: shop:1
        ports: [{name: http, port: 8080}, {name: admin, port: 9090}]
        readinessProbe: {exec: {command: [/bin/ready]}}
        livenessProbe: {httpGet: {port: http}}
      traits:
        - {type: mesh}
        - {type: ingress, properties: {host: shop.example}}
        - {type: ingress, properties: {host: admin.example, port: admin}}
