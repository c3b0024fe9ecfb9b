apiVersion: v1
kind: Namespace
metadata:
  name: homeward-system
  labels:
    namespace.karmada.io/skip-auto-propagation: "true"
    pod-security.kubernetes.io/enforce: restricted
