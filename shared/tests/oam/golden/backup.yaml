apiVersion: core.oam.dev/v1beta1
kind: Application
metadata: {name: shop}
spec:
  components:
    - name: backup
      type: cron-task
      properties: {image: backup:1, schedule: "/5 */24 * * FRI-SUN"}
      traits:
        - {type: volume, properties: {type: csi, source: mysql_data, mountPath: /data}}
        - {type: sidecar, properties: {name: tunnel, image: tunnel:1}}
        - {type: init-container, properties: {name: keys, image: keys:1, appMountPath: /keys, initMountPath: /out}}
