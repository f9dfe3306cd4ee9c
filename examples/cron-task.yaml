# Runs at 03:00 in Paris, unless the last run is still going.
apiVersion: core.oam.dev/v1beta1
kind: Application
metadata:
  name: reports
spec:
  components:
    - name: nightly
      type: cron-task
      properties:
        image: busybox:1.37
        cmd: [echo, report sent]
        memory: 16Mi
        schedule: 0 3 * * *
        timeZone: Europe/Paris
        concurrencyPolicy: Forbid
