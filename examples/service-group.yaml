# Two containers that run and move as one. Each reaches the other by name or on localhost.
apiVersion: core.oam.dev/v1beta1
kind: Application
metadata:
  name: assistant
spec:
  components:
    - name: stack
      type: service-group
      properties:
        services:
          - name: front
            image: busybox:1.37
            cmd: [sh, -c, 'trap "exit 0" TERM; nc -ll -p 8000 -e nc tools 9000 & wait']
            port: 8000
            needs: [tools]
            memory: 16Mi
          - name: tools
            image: busybox:1.37
            cmd: [sh, -c, 'trap "exit 0" TERM; mkdir -p /www && echo Hello from tools >/www/index.html; httpd -f -p 9000 -h /www & wait']
            port: 9000
            memory: 16Mi
      traits:
        - {type: ingress, properties: {host: assistant.acme.example, port: front}}
