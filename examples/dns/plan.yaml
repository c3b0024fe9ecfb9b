# yaml-language-server: $schema=../../schemas/migrationplan.schema.json
# Moves traffic by weighted DNS. Each cluster has an Ingress of its own, with a record of its own.
apiVersion: homeward.dev/v1alpha1
kind: MigrationPlan
metadata:
  name: news
spec:
  resources: [manifests]
  namespace: news
  source:
    cluster: blue
    retire: ScaleToZero
  targets:
    - cluster: green
      patches:
        - target: {kind: Ingress, name: news}
          patch: |
            metadata: {annotations: {external-dns.alpha.kubernetes.io/set-identifier: green}}
  cutover:
    traffic:
      weights:
        - for: blue
          target: {apiVersion: networking.k8s.io/v1, kind: Ingress, name: news}
          path: /metadata/annotations/external-dns.alpha.kubernetes.io~1aws-weight
        - for: green
          target: {apiVersion: networking.k8s.io/v1, kind: Ingress, name: news}
          path: /metadata/annotations/external-dns.alpha.kubernetes.io~1aws-weight
      # An annotation gets no answer, so each pause and the delay allow for ExternalDNS's interval and the TTL.
      steps:
        - {weight: 10, pause: 10m}
        - {weight: 50, pause: 10m}
    checks:
      - name: home
        service: {name: news, port: 80}
    delay: 10m
