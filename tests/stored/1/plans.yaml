apiVersion: homeward.dev/v1alpha1
kind: MigrationPlan
metadata: {name: shop}
spec:
  resources: [manifests.yaml]
  namespace: store
  source: {cluster: blue, retire: ScaleToZero}
  targets: [{cluster: green, patches: [{target: {kind: Deployment}, patch: "[{op: replace, path: /spec/replicas, value: 2}]"}]}]
  conflictResolution: Overwrite
  propagateDeps: true
  windows: [{schedule: "* * * * *", duration: 1h, timeZone: Europe/Berlin}]
