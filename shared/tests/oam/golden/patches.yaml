apiVersion: core.oam.dev/v1beta1
kind: Application
metadata: {name: shop}
spec:
  components:
    - name: web
      type: worker
      properties:
        image: shop:1
        args: [-a, -b]
        env: {KEPT: 1, CHANGED: old, REMOVED: 1}
        labels: {tier: front, gone: soon}
        livenessProbe: {tcpSocket: {port: 80}}
      traits:
        - {type: sidecar, properties: {name: proxy, image: proxy:1, env: {OLD: 1}}}
        - {type: env, properties: {env: {CHANGED: new, BOTH: 1}, unset: [REMOVED, BOTH]}}
        - {type: env, properties: {containers: [{containerName: proxy, replace: true, env: {NEW: 1}}]}}
        - {type: command, properties: {command: [shop], addArgs: [-b, -c], delArgs: [-a]}}
        - {type: command, properties: {containers: [{containerName: proxy, args: [-q]}]}}
        - {type: resource, properties: {requests: {cpu: 1.5, memory: 300Mi}, limits: {memory: 500M}}}
        - {type: resource, properties: {containerName: proxy, cpu: 50m}}
        - {type: labels, properties: {gone: null, example.com/team: shop}}
        - {type: annotations, properties: {description: The shop}}
        - {type: hostalias, properties: {hostAliases: [{ip: "2001:db8::1", hostnames: [db]}]}}
        - {type: startup-probe, properties: {probes: [{tcpSocket: {port: 80}, failureThreshold: 30}]}}
        - {type: scaler, properties: {replicas: 10}}
        - {type: k8s-update-strategy, properties: {strategy: {rollingStrategy: {maxSurge: 15%, maxUnavailable: 35%}}}}
