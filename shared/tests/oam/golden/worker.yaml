apiVersion: core.oam.dev/v1beta1
kind: Application
metadata: {name: shop}
spec:
  components:
    - name: queue
      type: worker
      properties:
        image: shop:1
        livenessProbe: {exec: {command: [sh, -c, "test -f ${BEAT}"]}}
