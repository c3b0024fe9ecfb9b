# What green holds before the move: an older copy of the shop's settings.
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  currency: EUR
  theme: light
