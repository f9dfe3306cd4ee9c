apiVersion: core.oam.dev/v1beta1
kind: Application
metadata: {name: shop}
spec:
  components:
    - name: native
      type: worker
      properties: {image: shop:1}
      traits: [{type: scaler, properties: {replicas: 3, min: 2, max: 10}}]
    - name: cpu
      type: worker
      properties: {image: shop:1}
      traits: [{type: cpuscaler, properties: {min: 2, cpuUtil: 60}}]
    - name: both
      type: worker
      properties: {image: shop:1}
      traits: [{type: hpa, properties: {max: 4, cpu: {value: 80}, mem: {type: Utilization, value: 90}}}]
