# yaml-language-server: $schema=../../schemas/migrationplan.schema.json
# A PostgreSQL moves with its data, onto a larger disk, at a moment that a person picks.
apiVersion: homeward.dev/v1alpha1
kind: MigrationPlan
metadata:
  name: orders
spec:
  resources: [manifests]
  namespace: orders
  propagateDeps: true # Copies the Secret with the password.
  source:
    cluster: blue
    retire: ScaleToZero
    volumeData: Copy
    volumeCopy:
      image: registry.example/rsync:3
  targets:
    - cluster: green
      patches:
        - target: {kind: StatefulSet, name: db}
          patch: |
            - {op: add, path: /spec/volumeClaimTemplates/0/spec/storageClassName, value: fast}
            - {op: replace, path: /spec/volumeClaimTemplates/0/spec/resources/requests/storage, value: 20Gi}
  cutover:
    approval: Manual
