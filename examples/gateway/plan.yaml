# yaml-language-server: $schema=../../schemas/migrationplan.schema.json
# Moves the traffic of an HTTPRoute on the cluster edge in steps, under two checks and after a smoke test.
apiVersion: homeward.dev/v1alpha1
kind: MigrationPlan
metadata:
  name: store
spec:
  resources: [manifests]
  namespace: store
  source:
    cluster: blue
    retire: ScaleToZero
  targets:
    - cluster: green
  cutover:
    traffic:
      weights:
        - for: blue
          cluster: edge
          target: {apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, namespace: edge, name: store}
          backend: store-blue
        - for: green
          cluster: edge
          target: {apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, namespace: edge, name: store}
          backend: store-green
      steps:
        - {weight: 10, pause: 5m}
        - {weight: 50, pause: 5m}
    checks:
      - name: home
        service: {name: store, port: 80}
        path: /
      - name: errors
        service: {namespace: monitoring, name: prometheus, port: 9090}
        # With no requests yet there may be no series, and no data is a failure.
        query: sum(rate(http_requests_total{namespace="store", code=~"5.."}[1m])) or vector(0)
        max: 0.5
    delay: 5m
  hooks:
    - name: smoke
      at: BeforeCutover
      job: hooks/smoke.yaml
