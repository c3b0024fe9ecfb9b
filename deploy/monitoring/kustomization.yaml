# For the Prometheus operator, on the cluster that runs the pod.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: homeward-system
resources: [pod-monitor.yaml, alerts.yaml]
