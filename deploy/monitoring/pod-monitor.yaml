apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: homeward
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: homeward}
  podMetricsEndpoints:
    - port: http
      honorLabels: true # `cluster` is the member, not the cluster that is scraped.
