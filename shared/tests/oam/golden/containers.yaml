apiVersion: core.oam.dev/v1beta1
kind: Application
metadata: {name: shop}
spec:
  components:
    - name: web
      type: worker
      properties:
        image: shop:1
        volumes: [{name: logs, mountPath: /var/log}]
      traits:
        - {type: sidecar, properties: {name: shipper, image: shipper:1, volumes: [{name: logs, path: /logs}]}}
        - type: init-container
          properties:
            name: fetch
            image: fetch:1
            appMountPath: /www
            initMountPath: /out
            extraVolumeMounts: [{name: logs, mountPath: /logs}]
