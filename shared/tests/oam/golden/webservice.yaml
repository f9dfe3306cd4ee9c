apiVersion: core.oam.dev/v1beta1
kind: Application
metadata: {name: shop}
spec:
  components:
    - name: web
      type: webservice
      properties:
        image: registry.example/shop:2.1
        imagePullPolicy: Always
        cmd: [/bin/shop]
        args: [--greeting, "${USER} has 100%{ish}"]
        env: [{name: MODE, value: live}, {name: HOME_DIR, value: "${HOME}/$1"}, {name: EMPTY}]
        ports:
          - {name: http, port: 80, containerPort: 8080}
          - {port: 9090, expose: false}
          - {port: 53, protocol: UDP}
        cpu: 250MHz
        memory: 64Mi
        limit: {memory: 1Gi}
        hostAliases: [{ip: 192.0.2.1, hostnames: [legacy.example]}]
        readinessProbe:
          httpGet: {path: /ready, port: 8080, scheme: HTTPS, httpHeaders: [{name: Host, value: shop}]}
          successThreshold: 2
        livenessProbe: {tcpSocket: {port: 9091}, initialDelaySeconds: 30}
