apiVersion: core.oam.dev/v1beta1
kind: Application
metadata: {name: shop}
spec:
  components:
    - name: web
      type: webservice
      properties: {image: shop:1, port: 8080}
      traits:
        - type: mesh
          properties:
            upstreams: [{tenant: billing, app: invoices, name: api, port: 8000}]
            allow: [{tenant: billing, app: invoices}]
