apiVersion: core.oam.dev/v1beta1
kind: Application
metadata: {name: shop}
spec:
  components:
    - name: db
      type: worker
      properties: {image: db:1}
      traits:
        - {type: volume, properties: {type: host, source: data, mountPath: /data}}
        - {type: volume, properties: {type: csi, source: media, mountPath: /media, accessMode: multi-node-reader-only, readOnly: true}}
        - {type: volume, properties: {type: ephemeral, mountPath: /scratch}}
