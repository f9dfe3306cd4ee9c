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
        cmd: [sh, -c, 'trap "exit 0" TERM; date >>/data/index.html; httpd -f -p 8080 -h /data & wait']
        port: 8080
        memory: 16Mi
      traits:
        - {type: volume, properties: {type: host, source: data, mountPath: /data}}
        - {type: ingress, properties: {host: diary.acme.example}}
