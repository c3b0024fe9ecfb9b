apiVersion: v1
kind: LimitRange
metadata:
  name: defaults
  annotations:
    # A revert leaves this one object in place.
    homeward.dev/on-removal: preserve
spec:
  limits:
    - type: Container
      defaultRequest: {cpu: 100m, memory: 128Mi}
