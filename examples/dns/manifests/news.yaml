apiVersion: apps/v1
kind: Deployment
metadata:
  name: news
spec:
  replicas: 3
  selector:
    matchLabels: {app: news}
  template:
    metadata:
      labels: {app: news}
    spec:
      containers:
        - name: news
          image: nginx:1.27
---
apiVersion: v1
kind: Service
metadata:
  name: news
spec:
  selector: {app: news}
  ports:
    - port: 80
