apiVersion: core.oam.dev/v1beta1
kind: Application
metadata:
  name: shop
spec:
  components:
    - name: web
      type: webservice
      properties:
        image: example/shop:2.1
        port: 8080
        readinessProbe:
          httpGet: {path: /healthz, port: 8080}
      traits:
        - type: scaler
          properties: {replicas: 3}
        - type: ingress
          properties: {host: shop.acme.example}
