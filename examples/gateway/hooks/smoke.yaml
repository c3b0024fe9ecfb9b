apiVersion: batch/v1
kind: Job
metadata:
  name: smoke
spec:
  backoffLimit: 1
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: smoke
          image: busybox:1.37
          command: [wget, -O, /dev/null, http://store/]
