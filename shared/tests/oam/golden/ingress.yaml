apiVersion: core.oam.dev/v1beta1
kind: Application
metadata: {name: shop}
spec:
  components:
    - name: web
      type: webservice
      properties: {image: shop:1, ports: [{port: 8080}, {name: admin, port: 8081, expose: false}]}
      traits:
        - {type: ingress, properties: {host: shop.acme.example, pathPrefix: /, tls: true, sticky: true}}
        - type: ingress
          properties:
            hosts: [api.acme.example, "*.api.acme.example"]
            pathPrefix: /v1
            stripPrefix: true
            protocol: grpc
            certResolver: public
            httpsRedirect: false
            healthCheck: {interval: 2s}
        - {type: gateway, properties: {domain: shop.acme.example, pathType: Exact, http: {/admin: 8081}}}
        - {type: expose, properties: {port: [7000]}}
        - {type: expose, properties: {type: NodePort, ports: [{name: ssh, port: 22, nodePort: 30022}]}}
