apiVersion: core.oam.dev/v1beta1
kind: Application
metadata: {name: shop}
spec:
  components:
    - name: stack
      type: service-group
      properties:
        services:
          - {name: front, image: front:1, port: 8000, needs: [api]}
          - {name: api, image: api:1, port: 9000, needs: [db]}
          - {name: db, image: db:1}
      traits:
        - {type: scaler, properties: {replicas: 2}}
        - {type: ingress, properties: {host: shop.acme.example, port: front}}
        - {type: env, properties: {env: {TZ: UTC}}}
