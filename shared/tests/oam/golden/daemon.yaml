apiVersion: core.oam.dev/v1beta1
kind: Application
metadata: {name: shop}
spec:
  components:
    - name: exporter
      type: daemon
      properties:
        image: exporter:1
        exposeType: NodePort
        ports: [{port: 9100, nodePort: 30100}]
        volumeMounts:
          hostPath: [{name: sys, path: /sys, mountPath: /host/sys, readOnly: true, mountPropagation: HostToContainer}]
      traits:
        - {type: affinity, properties: {cloud: aws}}
        - {type: k8s-update-strategy, properties: {strategy: {type: Recreate}}}
