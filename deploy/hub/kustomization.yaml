# What any hub needs. Use it through ../plain or ../karmada-hub.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../namespace, migration.crd.yaml, rbac.yaml]
