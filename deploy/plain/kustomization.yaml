# For a hub that is not Karmada. The daemon runs on the hub itself, and reaches the members through the kubeconfig
# under the key `members` of the Secret `homeward`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../hub, ../base, work.crd.yaml, rbac.yaml]
configMapGenerator:
  - name: homeward
    namespace: homeward-system
    behavior: merge
    literals:
      - HOMEWARD_MEMBERS=/etc/homeward/members
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/template/spec/serviceAccountName, value: homeward}
