# One copy on every node, those that join later included.
apiVersion: core.oam.dev/v1beta1
kind: Application
metadata:
  name: monitor
spec:
  components:
    - name: load
      type: daemon
      properties:
        image: busybox:1.37
        cmd: [sh, -c, 'trap "exit 0" TERM; while true; do cat /proc/loadavg; sleep 60 & wait; done']
        memory: 16Mi
