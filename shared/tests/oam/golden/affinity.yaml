apiVersion: core.oam.dev/v1beta1
kind: Application
metadata: {name: shop}
spec:
  components:
    - name: web
      type: worker
      properties: {image: shop:1, labels: {tier: front}}
      traits:
        - {type: affinity, properties: {cloud: aws, region: us-east-1, nodeClass: general}}
        - type: affinity
          properties:
            nodeAffinity:
              required:
                nodeSelectorTerms:
                  - matchExpressions:
                      - {key: kubernetes.io/arch, values: [amd64, arm64]}
                      - {key: pool, operator: NotIn, values: [spot, gpu]}
                      - {key: example.com/ssd, operator: Exists}
                      - {key: cores, operator: Gt, values: ["4"]}
              preferred:
                - {weight: 30, preference: {matchExpressions: [{key: noisy, operator: DoesNotExist}]}}
            podAntiAffinity:
              required:
                - topologyKey: kubernetes.io/hostname
                  labelSelector: {matchLabels: {app.oam.dev/component: web}}
              preferred:
                - weight: 80
                  podAffinityTerm:
                    topologyKey: topology.kubernetes.io/zone
                    labelSelector: {matchExpressions: [{key: tier, values: [front]}]}
