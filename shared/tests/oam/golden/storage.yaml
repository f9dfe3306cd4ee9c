apiVersion: core.oam.dev/v1beta1
kind: Application
metadata: {name: shop}
spec:
  components:
    - name: web
      type: worker
      properties:
        image: shop:1
        volumeMounts:
          emptyDir: [{name: run, mountPath: /run, medium: Memory}]
          pvc: [{name: uploads, claimName: uploads, mountPath: /uploads}]
      traits:
        - type: storage
          properties:
            emptyDir: [{name: cache, mountPath: /cache, subPath: web}]
            pvc: [{name: data, mountPath: /data, accessModes: [ReadWriteOnce]}]
            hostPath: [{name: zones, path: /usr/share/zoneinfo, mountPath: /zones, type: Directory}]
            configMap:
              - name: settings
                mountPath: /etc/shop
                defaultMode: 0600
                mountToEnv: {envName: LEVEL, configMapKey: level}
                data: {level: debug, page.tmpl: "Hello {{ .Name }}", empty: ""}
              - {name: motd, mountPath: /etc/motd, subPath: motd, data: {motd: Welcome}}
