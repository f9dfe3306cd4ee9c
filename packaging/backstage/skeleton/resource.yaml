apiVersion: nomadpaas/v1
kind: Resource
metadata:
  name: ${{ values.name | dump }}
spec:
  class: ${{ values.class | dump }}
  parameters: {}           # `nomadpaas class show` lists those of a class
  deletionPolicy: Retain   # with Delete, the data goes when the claim does
