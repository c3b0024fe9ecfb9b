apiVersion: v1
kind: Service
metadata:
  name: homeward
  labels: {app.kubernetes.io/name: homeward}
spec:
  selector: {app.kubernetes.io/name: homeward}
  ports:
    - {name: http, port: 8080, targetPort: http}
