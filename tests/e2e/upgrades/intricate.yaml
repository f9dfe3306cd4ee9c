# As many of an app's fields as one file can have.
apiVersion: core.oam.dev/v1beta1
kind: Application
metadata: {name: intricate}
spec:
  components:
    - name: web
      type: webservice
      properties:
        image: example/web:1
        ports: [{name: http, port: 8080}]
        env: [{name: MODE, value: live}]
        readinessProbe: {httpGet: {path: /healthz, port: 8080}, periodSeconds: 2}
      traits:
        - {type: scaler, properties: {replicas: 3, min: 2, max: 10}}
        - {type: ingress, properties: {host: www.acme.example, pathPrefix: /app, tls: true, sticky: true}}
        - {type: vault-secret, properties: {path: shop, env: {BODY: body}}}
        - {type: affinity, properties: {cloud: aws, nodeClass: general}}
        - {type: mesh, properties: {upstreams: [{name: stack, port: 8000}]}}
    - name: stack
      type: service-group
      properties:
        services:
          - {name: front, image: example/front:1, port: 8000, needs: [back]}
          - {name: back, image: example/back:1, port: 9000}
      traits:
        - {type: mesh, properties: {allow: [{tenant: billing, app: invoices}]}}
    - name: nightly
      type: cron-task
      properties: {image: example/report:1, cmd: [report], schedule: 0 3 * * *, timeZone: Europe/Paris}
      traits:
        - {type: volume, properties: {type: host, source: data, mountPath: /data}}
  policies:
    - {name: europe, type: topology, properties: {clusterLabelSelector: {region: eu}}}
    - {name: bigger, type: override, properties: {components: [{name: web, properties: {cpu: 2}}]}}
    - {name: careful, type: rollout, properties: {batch: 25%, soak: 1m, maxFailures: 1, deadline: 5m}}
