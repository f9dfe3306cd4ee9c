# A PostgreSQL database, and an app that waits for it and then runs beside it.
apiVersion: nomadpaas/v1
kind: Resource
metadata:
  name: db
spec:
  class: postgresql
  parameters: {database: visits}
---
apiVersion: core.oam.dev/v1beta1
kind: Application
metadata:
  name: clock
spec:
  components:
    - name: ask
      type: worker
      properties:
        image: postgres:18
        cmd: [sh, -c, 'trap "exit 0" TERM; while psql "$DATABASE_URL" -Atc "select now()"; do sleep 5; done']
      traits:
        - {type: binding, properties: {resource: db, env: {DATABASE_URL: url}}}
