# For the cluster that runs the pod, which is not Karmada's API server: that gets ../karmada-hub. The daemon has no
# rights here. It reaches Karmada through the kubeconfig under the key `karmada` of the Secret `homeward`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../namespace, ../base]
configMapGenerator:
  - name: homeward
    namespace: homeward-system
    behavior: merge
    literals:
      - HOMEWARD_KUBECONFIG=/etc/homeward/karmada
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/template/spec/automountServiceAccountToken, value: false}
