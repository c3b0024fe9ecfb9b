apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: app, image: "shop:1", envFrom: [{configMapRef: {name: region}}]}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {value: dark}
