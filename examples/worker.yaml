# A long-running process that serves no requests. It is restarted if its heartbeat goes stale.
apiVersion: core.oam.dev/v1beta1
kind: Application
metadata:
  name: queue
spec:
  components:
    - name: consumer
      type: worker
      properties:
        image: busybox:1.37
        cmd: [sh, -c, 'trap "exit 0" TERM; while true; do echo working; touch /tmp/beat; sleep 5; done']
        memory: 16Mi
        livenessProbe:
          exec: {command: [sh, -c, 'find /tmp/beat -mmin -1 | grep -q .']}
