apiVersion: nomadpaas/v1
kind: ResourceClass
metadata:
  name: postgresql
spec:
  description: One PostgreSQL server, with its data on one node's disk
  parameters:
    version: {type: integer, enum: [16, 17, 18], default: 18, immutable: true, description: The major version}
    database: {type: name, default: app, immutable: true, description: The name of the database and of its owner}
    cpuMhz: {type: integer, minimum: 100, maximum: 64000, default: 200}
    memoryMb: {type: integer, minimum: 256, maximum: 262144, default: 512}
  job:
    passwordEnv: POSTGRES_PASSWORD
    properties:
      image: "postgres:{{ version }}"
      # The lock keeps a new server off the files until the last one has let go of them.
      cmd: [sh, -ec, 'exec 9</data; flock 9; exec docker-entrypoint.sh postgres']
      # On SIGTERM it would wait for its clients to leave. On SIGINT it writes a checkpoint and ends.
      stopSignal: SIGINT
      terminationGracePeriodSeconds: 120
      env:
        POSTGRES_USER: "{{ database }}"
        POSTGRES_DB: "{{ database }}"
        PGDATA: /data/postgresql
      ports: [{name: sql, port: 5432}]
      cpu: "{{ cpuMhz }}MHz"
      memory: "{{ memoryMb }}Mi"
      readinessProbe: {tcpSocket: {port: 5432}, periodSeconds: 5}
    traits:
      - {type: volume, properties: {source: postgresql, mountPath: /data}}
  connection:
    host: "{{ host }}"
    port: "{{ port }}"
    database: "{{ database }}"
    username: "{{ database }}"
    password: "{{ password }}"
    url: "postgresql://{{ database }}:{{ password }}@{{ address }}/{{ database }}"
