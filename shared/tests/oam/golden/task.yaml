apiVersion: core.oam.dev/v1beta1
kind: Application
metadata: {name: shop}
spec:
  components:
    - name: migrate
      type: task
      properties: {image: shop:1, count: 2}
      traits: [{type: sidecar, properties: {name: tunnel, image: tunnel:1}}]
