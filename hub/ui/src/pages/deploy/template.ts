/** What the editor starts a new app from. */
export const template = (domain: string) => `\
apiVersion: core.oam.dev/v1beta1
kind: Application
metadata:
  name: hello
spec:
  components:
    - name: web
      type: webservice
      properties:
        image: nginx:stable
        ports: [{name: http, port: 80}]
        cpu: 100m
        memory: 64Mi
      traits:
        - {type: scaler, properties: {replicas: 1}}
        - {type: ingress, properties: {host: hello.${domain}}}
`;
