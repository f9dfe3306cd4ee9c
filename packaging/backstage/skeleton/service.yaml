apiVersion: core.oam.dev/v1beta1
kind: Application
metadata:
  name: ${{ values.name | dump }}
spec:
  components:
    - name: web
      type: webservice
      # targetClusters: [aws, gcp]   # without this, the hub picks a cluster
      properties:
        image: ${{ values.image | dump }}
        ports:
          - name: http
            port: ${{ values.port | dump }}
        cpu: 100m
        memory: 128Mi
        readinessProbe:
          httpGet:
            path: /
            port: ${{ values.port | dump }}
          periodSeconds: 2
      traits:
        - {type: scaler, properties: {replicas: 1}}
        # With no host given, it is NAME.ENV.DOMAIN, or NAME.DOMAIN in the environment default.
        - {type: ingress, properties: {pathPrefix: /}}
        # - {type: binding, properties: {resource: db, env: {DATABASE_URL: url}}}
