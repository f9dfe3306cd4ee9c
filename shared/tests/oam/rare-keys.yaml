# The maps that no golden input has, so that the schema is compared with the readers everywhere.
apiVersion: core.oam.dev/v1beta1
kind: Application
metadata: {name: shop}
spec:
  components:
    - name: web
      type: worker
      properties:
        image: shop:1
        imagePullSecrets: [{name: registry}]
        volumes:
          - {name: a, mountPath: /a, type: pvc, claimName: a}
          - {name: b, mountPath: /b, type: secret, secretName: b, subPath: key}
          - {name: c, mountPath: /c, type: hostPath, path: /c}
      traits:
        - {type: startup-probe, properties: {exec: {command: ["true"]}}}
        - {type: ingress, properties: {port: 80, rateLimit: {average: 5}, circuitBreaker: {serverErrorPercent: 50}}}
        - {type: binding, properties: {resource: db, env: {URL: url}, files: [{key: url, mountPath: /url}]}}
  policies:
    - {type: placement, environments: [prod], properties: {strategy: least-loaded}}
