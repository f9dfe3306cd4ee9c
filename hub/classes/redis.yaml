apiVersion: nomadpaas/v1
kind: ResourceClass
metadata:
  name: redis
spec:
  description: One Redis server, with an append-only file on one node's disk
  parameters:
    cpuMhz: {type: integer, minimum: 100, maximum: 64000, default: 100}
    memoryMb: {type: integer, minimum: 64, maximum: 262144, default: 256, description: Keys may take half of it}
    evictionPolicy:
      type: string
      enum: [noeviction, allkeys-lru, allkeys-lfu, volatile-lru, volatile-lfu, volatile-ttl]
      default: noeviction
  job:
    passwordEnv: REDIS_PASSWORD
    properties:
      image: redis:8
      # The lock keeps a new server off the files until the last one has let go of them.
      # The password goes in on standard input, since any user of the node can see arguments.
      cmd:
        - sh
        - -ec
        - |
          exec 9</data; flock 9
          exec redis-server - <<END
          dir /data
          appendonly yes
          maxmemory $(({{ memoryMb }} / 2))mb
          maxmemory-policy {{ evictionPolicy }}
          requirepass $REDIS_PASSWORD
          END
      # It writes all of its keys to disk before it ends.
      terminationGracePeriodSeconds: 120
      ports: [{name: redis, port: 6379}]
      cpu: "{{ cpuMhz }}MHz"
      memory: "{{ memoryMb }}Mi"
      readinessProbe: {tcpSocket: {port: 6379}, periodSeconds: 5}
    traits:
      - {type: volume, properties: {source: redis, mountPath: /data}}
  connection:
    host: "{{ host }}"
    port: "{{ port }}"
    password: "{{ password }}"
    url: "redis://default:{{ password }}@{{ address }}"
