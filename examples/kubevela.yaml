# A file as it would be written for KubeVela: an init container builds a page from a config map.
apiVersion: core.oam.dev/v1beta1
kind: Application
metadata:
  name: vela
spec:
  components:
    - name: web
      type: webservice
      properties:
        image: busybox:1.37
        cmd: [sh, -c, 'trap "exit 0" TERM; httpd -f -p 8080 -h /www & wait']
        ports: [{port: 8080, expose: true}]
        cpu: "0.05"
        memory: 16Mi
      traits:
        - type: storage
          properties:
            configMap:
              - name: pages
                mountPath: /etc/pages
                data:
                  greeting: Hello from KubeVela
        - type: init-container
          properties:
            name: build
            image: busybox:1.37
            cmd: [cp, /pages/greeting, /out/index.html]
            initMountPath: /out
            appMountPath: /www
            extraVolumeMounts: [{name: configmap-pages, mountPath: /pages}]
        - type: gateway
          properties:
            domain: vela.acme.example
            http: {"/": 8080}
