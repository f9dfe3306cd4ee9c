# A task runs once for each change of its spec. The worker starts only after it has succeeded.
apiVersion: core.oam.dev/v1beta1
kind: Application
metadata:
  name: ledger
spec:
  components:
    - name: migrate
      type: task
      properties:
        image: busybox:1.37
        cmd: [echo, migrated to schema 1]
        memory: 16Mi
    - name: books
      type: worker
      dependsOn: [migrate]
      properties:
        image: busybox:1.37
        cmd: [sh, -c, 'trap "exit 0" TERM; sleep 86400 & wait']
        memory: 16Mi
