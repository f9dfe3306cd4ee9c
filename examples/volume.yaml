# Serves the times at which it has started. The volume is made on demand, and outlives the app.
apiVersion: core.oam.dev/v1beta1
kind: Application
metadata:
  name: diary
spec:
  components:
    - name: web
      type: webservice
      properties:
        image: busybox:1.37
        cmd: [sh, -c, 'date >>/data/index.html && exec httpd -f -p 8080 -h /data']
        port: 8080
        memory: 16Mi
      traits:
        - {type: volume, properties: {type: host, source: data, mountPath: /data}}
        - {type: ingress, properties: {host: diary.acme.example}}
