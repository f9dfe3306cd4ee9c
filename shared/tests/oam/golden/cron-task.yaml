apiVersion: core.oam.dev/v1beta1
kind: Application
metadata: {name: shop}
spec:
  components:
    - name: report
      type: cron-task
      properties:
        image: shop:1
        schedule: "0 3 * * MON-FRI"
        timeZone: Europe/Paris
        concurrencyPolicy: Forbid
        suspend: true
        restart: OnFailure
        backoffLimit: 100
